// Plots that stretch with the page: ticks are placed by percentages, and shapes by a view box.

const STATE_COLOURS =
  ["#3a78bd", "#f0a226", "#2aa483", "#d6455d", "#8b62b5", "#62bfe8", "#96703a", "#e88ac4"];

// The label after the last state is for samples whose state is unknown.
const stateColour = (state, states) =>
  state >= states ? "#8a94a3" : (STATE_COLOURS[state] ?? `hsl(${state * 137.5} 50% 50%)`);

function roundTicks(low, high, most, least = 0) {
  const rough = Math.max((high - low) / (most + 1), least);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(low / step - 1e-9);
  const count = Math.min(Math.floor(high / step + 1e-9) - first + 1, most + 2);
  return Array.from({ length: count || 0 }, (_, i) => Number(((first + i) * step).toPrecision(12)));
}

function linearAxis(low, high, most, unit = "", leastStep = 0) {
  const ticks = high > low ? roundTicks(low, high, most, leastStep) : [];
  const label = (value) => significant(value, Math.abs(value) < 1e-3 ? 3 : 6);
  return { place: (value) => (high > low ? (value - low) / (high - low) : 0.5), ticks, label, unit };
}

function logarithmicAxis(low, high, unit) {
  const ticks = [];
  for (let power = 10 ** Math.floor(Math.log10(low)); power <= high; power *= 10) {
    ticks.push(...[power, 3 * power].filter((tick) => tick >= low && tick <= high));
  }
  const place = (value) => Math.log(value / low) / Math.log(high / low);
  return { place, ticks, label: significant, unit };
}

// A close-up keeps to seconds, so that its ticks stay short however late it is.
function timeAxis(first, count) {
  const most = innerWidth < 600 ? 4 : 10;
  if (!rate) return linearAxis(first, first + count, most, "", 1);
  const units = [[5 * 86400, 86400, "d"], [5 * 3600, 3600, "h"], [600, 60, "min"]];
  const [, size, unit] = units.find(([from]) => count / rate >= from) ?? [0, 1, "s"];
  return linearAxis(first / rate / size, (first + count) / rate / size, most, unit);
}

const asPercent = (fraction) => `${(100 * fraction).toFixed(3)}%`;

// Shapes are in `width` x 255 units, with y growing downwards. `below` is room above the x labels.
function plot({ name, height, x, y, width, below = 0 }, ...shapes) {
  const across = x.ticks.flatMap((tick, i) => {
    const at = asPercent(x.place(tick));
    const unit = i === x.ticks.length - 1 && x.unit ? ` ${x.unit}` : "";
    const anchor = x.place(tick) > 0.96 ? "end" : "middle";
    return [
      svg("line", { class: "grid", x1: at, x2: at, y2: "100%" }),
      svg("text", { x: at, y: height + below + 14, "text-anchor": anchor }, x.label(tick) + unit),
    ];
  });
  const up = y.ticks.flatMap((tick) => {
    const at = asPercent(1 - y.place(tick));
    return [
      svg("line", { class: "grid", y1: at, y2: at, x2: "100%" }),
      svg("text", { x: -6, y: at, dy: 4, "text-anchor": "end" }, y.label(tick)),
    ];
  });
  const frame = svg("svg", { class: "plot", height, role: "img", "aria-label": name }, across, up,
    stretched(width, { overflow: "visible" }, ...shapes));
  frame.style.marginBottom = `${22 + below}px`;
  return frame;
}

const stretched = (width, attributes, ...shapes) =>
  svg("svg", { viewBox: `0 0 ${width} 255`, preserveAspectRatio: "none", ...attributes }, ...shapes);

const box = (x, y, width, height) => `M${x} ${y}h${width}v${height}h${-width}z`;

// A curve through [x, y] pairs in the axes' own units, shaded below.
function curvePlot(layout, points) {
  const placed = points.map(([x, y]) =>
    `${(1000 * layout.x.place(x)).toFixed(1)} ${(255 * (1 - layout.y.place(y))).toFixed(1)}`);
  const d = `M${placed.join("L")}`;
  const floor = `V255H${1000 * layout.x.place(points[0][0])}z`;
  return plot({ ...layout, width: 1000 },
    svg("path", { class: "area", d: d + floor }), svg("path", { class: "line", d }));
}

const part = (kind, title, detail, ...content) =>
  html("div", { class: kind }, html("h3", {}, title, " ", html("span", {}, detail)), ...content);
