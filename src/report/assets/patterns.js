// A source over the channels.

// A map for each unit, such as those of EEG, magnetometers and gradiometers.
const { scalps } = overview;

// From negative to positive.
const MAP_COLOURS = [[33, 90, 160], [120, 172, 212], [248, 247, 245], [238, 146, 118], [172, 30, 44]];
const MAP_PALETTE = Array.from({ length: 256 }, (_, height) => {
  const place = (height / 256) * (MAP_COLOURS.length - 1);
  const [from, to] = MAP_COLOURS.slice(Math.floor(place));
  return from.map((level, i) => level + (to[i] - level) * (place % 1));
});

// Enlarges the library's picture, with a contour at each of `contours` equal steps.
function mapCanvas(source, map, size, contours) {
  const pixels = unpack(source.maps[map]);
  const { side } = scalps[map];
  const heights = new Float32Array(size * size);
  for (let i = 0; i < heights.length; i++) {
    const x = (((i % size) + 0.5) / size) * (side - 1);
    const y = ((Math.floor(i / size) + 0.5) / size) * (side - 1);
    const at = Math.floor(y) * side + Math.floor(x);
    const upper = pixels[at] + (pixels[at + 1] - pixels[at]) * (x % 1);
    const lower = pixels[at + side] + (pixels[at + side + 1] - pixels[at + side]) * (x % 1);
    heights[i] = upper + (lower - upper) * (y % 1);
  }
  const image = new ImageData(size, size);
  const band = (height) => Math.floor((height / 256) * contours);
  heights.forEach((height, i) => {
    const edge = band(height) !== band(heights[i + 1]) || band(height) !== band(heights[i + size]);
    const colour = MAP_PALETTE[Math.round(height)];
    for (let c = 0; c < 3; c++) image.data[4 * i + c] = colour[c] * (edge && contours ? 0.8 : 1);
    image.data[4 * i + 3] = 255;
  });
  const canvas = html("canvas", { width: size, height: size, role: "img", "aria-label": "Scalp map" });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

const weightUnit = (channel) => (studied.mixedUnits ? "" : textOf(recording.channels[channel].unit));
const weightTip = (weights, channel) => svg("title", {},
  `${channelName(channel)}: ${significant(weights[channel])} ${weightUnit(channel)}`);

const HEAD_OUTLINE = "M1 0A1 1 0 0 1 -1 0A1 1 0 0 1 1 0M-.13 -.99L0 -1.13L.13 -.99" +
  "M.99 -.14c.12 -.06 .12 .34 0 .28M-.99 -.14c-.12 -.06 -.12 .34 0 .28";

function scalpMap(source, map, weights) {
  const { radius, sensors, paired } = scalps[map];
  const unit = textOf(recording.channels[sensors[0].channel].unit);
  const caption = (paired || scalps.length > 1) &&
    html("figcaption", {}, [unit, paired && "size of each pair"].filter(Boolean).join(", "));
  const r = sensors.length > 80 ? 0.01 : 0.017;
  const dots = sensors.map(({ channel, x, y }) =>
    svg("circle", { cx: x, cy: -y, r }, weightTip(weights, channel)));
  return html("figure", {}, html("div", { class: "head" }, mapCanvas(source, map, 330, 11),
    svg("svg", { viewBox: `${-radius} ${-radius} ${2 * radius} ${2 * radius}` },
      svg("path", { d: HEAD_OUTLINE }), dots)), caption);
}

const signOf = (weight) => (weight < 0 ? "negative" : "positive");

function channelColumns(weights, largest) {
  const columns = weights.map((weight, channel) => svg("path",
    { class: signOf(weight), d: box(channel + 0.1, 127.5, 0.8, (-127.5 * weight) / largest) },
    weightTip(weights, channel)));
  const x = linearAxis(-0.5, weights.length - 0.5, 5, "", 1);
  const y = linearAxis(-largest, largest, 5);
  return plot({ name: "Every channel", height: 150, x, y, width: weights.length }, columns);
}

function channelBars(weights, largest, channels) {
  return html("div", { class: "bars" }, channels.flatMap((channel) => {
    const half = weights[channel] / largest / 2;
    const bar = { x: asPercent(0.5 + Math.min(half, 0)), width: asPercent(Math.abs(half)) };
    return [
      html("span", { title: channelName(channel) }, channelName(channel)),
      svg("svg", {}, svg("rect", { class: signOf(half), ...bar, y: 1, height: 10 }),
        svg("line", { x1: "50%", x2: "50%", y2: 12 })),
      html("span", {}, significant(weights[channel], 2)),
    ];
  }));
}

function patternPart(source) {
  const weights = unpackFractions(source.pattern);
  const largest = source.pattern.scale || 1;
  const channels = weights.map((_, channel) => channel);
  const unit = studied.mixedUnits ? "over each channel's deviation" : weightUnit(0);
  if (!scalps.length && channels.length <= 20) {
    return part("pattern", "Pattern", unit, channelBars(weights, largest, channels));
  }
  channels.sort((a, b) => Math.abs(weights[b]) - Math.abs(weights[a]));
  return part("pattern", "Pattern", unit,
    scalps.length ? html("div", { class: "maps" }, scalps.map((_, map) => scalpMap(source, map, weights)))
      : channelColumns(weights, largest),
    html("h3", {}, "Strongest channels"), channelBars(weights, largest, channels.slice(0, 7)));
}
