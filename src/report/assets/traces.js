// A source over time and over frequency.

// For each column, each label's [low, high, share]. The last label is for hidden samples.
function outlineOf(source) {
  const bytes = unpack(source.outline);
  const labels = source.states.length + 2;
  return { bytes, labels, columns: bytes.length / 3 / labels };
}

function sketch(source) {
  const { bytes, labels, columns } = outlineOf(source);
  const width = Math.min(columns, 250);
  const lows = new Array(width).fill(255);
  const highs = new Array(width).fill(0);
  for (let i = 0; i < columns * labels; i++) {
    const x = Math.floor((Math.floor(i / labels) * width) / columns);
    if (bytes[3 * i + 2] && i % labels < labels - 1) {
      lows[x] = Math.min(lows[x], bytes[3 * i]);
      highs[x] = Math.max(highs[x], bytes[3 * i + 1]);
    }
  }
  const d = lows.map((low, x) => (low > highs[x] ? "" : box(x, 250 - highs[x], 1, highs[x] - low + 10)));
  return stretched(width, { class: "sketch" }, svg("path", { d: d.join("") }));
}

// Each state's reach in each column, the widest at the back; and a ribbon of the states' shares.
function outlineShapes(source) {
  const { bytes, labels, columns } = outlineOf(source);
  const layers = Array.from({ length: labels }, (_, label) =>
    ({ colour: stateColour(label, labels - 2), trace: "", ribbon: "", reach: 0, columns: 0 }));
  const hidden = layers.pop();
  for (let x = 0; x < columns; x++) {
    let stacked = 0;
    layers.forEach((layer, label) => {
      const at = 3 * (x * labels + label);
      const [low, high, share] = [bytes[at], bytes[at + 1], bytes[at + 2]];
      if (!share) return;
      layer.trace += box(x, 254 - high, 1, high - low + 2);
      layer.ribbon += box(x, 255 - (stacked += share), 1, share);
      layer.reach += high - low;
      layer.columns++;
    });
    if (bytes[3 * (x + 1) * labels - 1]) hidden.trace += box(x, 0, 1, 255);
  }
  const used = layers.filter((layer) => layer.columns);
  used.sort((a, b) => b.reach / b.columns - a.reach / a.columns);
  const paths = (kind) => used.map((layer) => svg("path", { fill: layer.colour, d: layer[kind] }));
  const trace = [svg("path", { class: "gap", d: hidden.trace }), ...paths("trace")];
  return { columns, trace, ribbon: paths("ribbon") };
}

function breakLines(first, count) {
  return recording.breaks.filter((at) => at > first && at < first + count).map((at) => {
    const x = asPercent((at - first) / count);
    return svg("line", { class: "break", x1: x, x2: x, y2: "100%" });
  });
}

function wholePlot(source) {
  const { columns, trace, ribbon } = outlineShapes(source);
  const [height, below] = [84, source.states.length > 1 ? 16 : 0];
  const x = timeAxis(0, recording.samples);
  const y = linearAxis(source.outline.low, source.outline.high, 5);
  const frame = plot({ name: "The whole trace", height, below, x, y, width: columns }, trace);
  if (below) frame.append(stretched(columns, { class: "ribbon", y: height + 4, height: 12 }, ribbon));
  frame.append(...breakLines(0, recording.samples));
  return frame;
}

function closeUpPlot(source, { first, trace }) {
  const bytes = unpack(trace);
  const points = bytes.length / 2;
  const hidden = source.states.length + 1;
  const paths = new Array(hidden + 1).fill("");
  for (let i = 0; i < points; i++) {
    const label = bytes[points + i];
    const from = i > 0 && bytes[points + i - 1] !== hidden ? i - 1 : i;
    if (label === hidden) {
      paths[label] += box(i - 0.5, 0, 1, 255);
      continue;
    }
    if (from === i || bytes[points + from] !== label) paths[label] += `M${from} ${255 - bytes[from]}`;
    paths[label] += `L${i} ${255 - bytes[i]}`;
  }
  const gaps = svg("path", { class: "gap", d: paths.pop() });
  const lines = paths.map((d, label) =>
    svg("path", { class: "line", d, style: `stroke: ${stateColour(label, hidden - 1)}` }));
  const x = timeAxis(first, studied.window);
  const y = linearAxis(trace.low, trace.high, 5);
  const frame = plot({ name: "A close-up", height: 110, x, y, width: points }, gaps, lines);
  frame.append(...breakLines(first, studied.window));
  return frame;
}

const indexOfLargest = (values) => values.indexOf(Math.max(...values));

// The whole trace, and a close-up that a click on it moves.
function traceParts(source) {
  const { closeUps } = source;
  const frame = wholePlot(source);
  const width = asPercent(Math.max(studied.window / recording.samples, 0.003));
  const marker = frame.appendChild(svg("rect", { class: "window", width, height: "100%" }));
  const earlier = html("button", { type: "button", "aria-label": "Earlier" }, "\u2039");
  const later = html("button", { type: "button", "aria-label": "Later" }, "\u203a");
  const caption = html("span");
  const closeUp = part("close-up", "Close-up", [caption, earlier, later], svg("svg"));

  function show(index) {
    marker.setAttribute("x", asPercent(closeUps[index].first / recording.samples));
    caption.textContent = interval(closeUps[index].first, studied.window);
    closeUp.lastChild.replaceWith(closeUpPlot(source, closeUps[index]));
    earlier.disabled = index === 0;
    later.disabled = index === closeUps.length - 1;
    earlier.onclick = () => show(index - 1);
    later.onclick = () => show(index + 1);
  }
  frame.onclick = (event) => {
    const bounds = frame.getBoundingClientRect();
    const first = ((event.clientX - bounds.left) / bounds.width) * recording.samples - studied.window / 2;
    show(indexOfLargest(closeUps.map((shown) => -Math.abs(shown.first - first))));
  };
  show(indexOfLargest(closeUps.map((shown) => shown.variance)));
  const hint = source.states.length > 1 ? "by state, with the states' shares below; " : "";
  return [part("whole", "Whole recording", `${hint}click to move the close-up`, frame), closeUp];
}

function spectrumPart({ spectrum }) {
  if (!spectrum) {
    return part("spectrum", "Spectrum", "", html("p", { class: "absent" }, "Too short, or constant."));
  }
  const { low, high } = spectrum;
  const frequencies = studied.frequencies.map((cycles) => cycles * (rate || 1));
  const points = Array.from(unpack(spectrum), (height, i) =>
    [frequencies[i], low + ((high - low) * height) / 255]);
  const unit = rate ? "Hz" : "";
  const x = rate > 300
    ? logarithmicAxis(frequencies[0], rate / 2, unit)
    : linearAxis(0, (rate || 1) / 2, 7, unit);
  const y = linearAxis(Math.min(low, high - 20), high + 2, 5);
  return part("spectrum", "Spectrum", rate ? "dB per Hz" : "dB, by cycles per sample",
    curvePlot({ name: "The spectrum", height: 110, x, y }, points));
}

function wavFile(samples) {
  const header = new DataView(bytesOf("RIFF....WAVEfmt ....................data....").buffer);
  const hertz = Math.round(rate);
  const monoPcm = 0x10001;
  const sixteenBits = 0x100002;
  const fields = { 4: 36 + samples.length, 16: 16, 20: monoPcm, 24: hertz, 28: 2 * hertz,
    32: sixteenBits, 40: samples.length };
  for (const [offset, value] of Object.entries(fields)) header.setUint32(offset, value, true);
  return new Blob([header, samples], { type: "audio/wav" });
}

function player({ sound }) {
  const samples = unpack(sound);
  const count = samples.length / 2;
  const audio = html("audio", { controls: "", src: URL.createObjectURL(wavFile(samples)) });
  audio.onplay = () => {
    for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
  };
  const excerpt = count < recording.samples && `excerpt: ${interval(sound.first, count)}`;
  return html("span", { class: "player" }, excerpt, audio);
}
