// The page of a cyclic model: heart rate over time, and each source's mean beat. Times are in seconds.

const seconds = recording.samples / rate;
const colourOf = (index) => stateColour(index, sources.length);
const swatch = (index) => html("span", { class: "swatch", style: `background: ${colourOf(index)}` });
const unitOf = (channel) => textOf(recording.channels[channel].unit);
const heightOn = (axis, value) => (255 * (1 - axis.place(value))).toFixed(1);

// A line through [fraction of the width, value] pairs, broken where a value is null.
function brokenLine(points, y, colour) {
  const d = points.map(([x, value], i) => (value === null ? ""
    : `${i > 0 && points[i - 1][1] !== null ? "L" : "M"}${(1000 * x).toFixed(2)} ${heightOn(y, value)}h0`));
  return svg("path", { class: "line", d: d.join(""), style: `stroke: ${colour}` });
}

function valueAxis(values, most) {
  const known = values.filter((value) => value !== null);
  return linearAxis(Math.min(0, ...known), Math.max(0, ...known), most);
}

function ratePanel() {
  const rates = sources.flatMap((source) => source.rates.map(([, value]) => value)).filter(Boolean);
  const y = linearAxis(Math.min(60, ...rates) - 5, Math.max(90, ...rates) + 5, 6);
  const lines = sources.map(({ rates: points, index }) =>
    brokenLine(points.map(([time, value]) => [time / seconds, value]), y, colourOf(index)));
  const layout = { name: "Heart rate over time", height: 200, width: 1000, below: 14 * sources.length + 2 };
  const frame = plot({ ...layout, x: timeAxis(0, recording.samples), y }, lines);
  for (const { rates: points, confidences, index } of sources) {
    const bars = confidences.map(([start, end, confidence]) =>
      box((1000 * start) / seconds, 255 * (1 - confidence), (1000 * (end - start)) / seconds, 255 * confidence));
    frame.append(stretched(1000, { class: "confidence", y: layout.height + 4 + 14 * index, height: 12 },
      svg("path", { class: "gap", d: box(0, 0, 1000, 255) }), svg("path", { fill: colourOf(index), d: bars.join("") })));
    frame.append(...points.filter(([, value, ectopic]) => ectopic && value !== null).map(([time, value]) =>
      svg("circle", { cx: asPercent(time / seconds), cy: asPercent(1 - y.place(value)), r: 3, fill: colourOf(index) })));
  }
  return html("section", { class: "panel", id: "rates" }, html("h2", {}, "Heart rate"),
    part("whole", "Beats a minute", "with each source's confidence below; a dot is a beat of another shape", frame),
    stripPart());
}

function stripPart() {
  const { channel, start, step, values, beats } = studied.strip;
  const length = values.length * step;
  const y = valueAxis(values, 4);
  const marks = beats.map(([source, time]) => svg("path", {
    class: "line", d: `M${(1000 * (time - start)) / length} 0V255`, style: `stroke: ${colourOf(source)}; opacity: 0.6`,
  }));
  const line = brokenLine(values.map((value, i) => [(i + 0.5) / values.length, value]), y, "var(--ink)");
  const layout = { name: "A close-up with the beats", height: 110, width: 1000, y };
  return part("close-up", "Close-up", `${channelName(channel)} as recorded, with the beats that were found`,
    plot({ ...layout, x: linearAxis(start, start + length, 8, "s") }, marks, line));
}

// Leads of one unit share a scale.
function meanBeats({ leads, start, step, index }) {
  return leads.map(({ channel, values }) => {
    const alike = leads.filter((lead) => unitOf(lead.channel) === unitOf(channel));
    const y = valueAxis(alike.flatMap((lead) => lead.values), 3);
    const x = linearAxis(1000 * start, 1000 * (start + values.length * step), 3, "ms");
    const line = brokenLine(values.map((value, i) => [(i + 0.5) / values.length, value]), y, colourOf(index));
    return part("lead", channelName(channel), unitOf(channel),
      plot({ name: `The mean beat in ${channelName(channel)}`, height: 100, width: 1000, x, y }, line));
  });
}

const COLUMNS = [
  ["Rate", "Over the intervals that are known", ({ rate: value }) => value && `${fixed(value, 0)} /min`],
  ["Beats", "Those that the data bear out", ({ beats }) => whole(beats)],
  ["Other shapes", "Beats unlike the usual one, such as ectopic beats", ({ ectopic }) => whole(ectopic)],
  ["Confidence", "The share of the time in which the beats are known", ({ confidence }) => percent(confidence)],
  ["Variance", "Share of the channels' variance, each channel counting equally",
    ({ share }) => share !== null && percent(share)],
];

function showSources() {
  byId("count").textContent = counted(sources.length, "source");
  byId("count").nextElementSibling.textContent = "Tick those to remove or to keep.";
  for (const source of sources) {
    const name = () => html("label", {}, tickBox(source), swatch(source.index), `Source ${source.index}`);
    const shown = source.leads.length < recording.channels.length ? `the ${source.leads.length} largest leads` : "each lead";
    source.row = html("tr", {}, html("td", { class: "left" }, name()),
      COLUMNS.map(([, , words]) => html("td", {}, words(source.measures) || NOTHING)));
    source.card = html("section", { class: "panel card drawn", id: `source-${source.index}` },
      html("header", {}, html("h2", {}, name()), `The model's mean beat in ${shown}`),
      html("div", { class: "leads" }, meanBeats(source)));
  }
  byId("table").append(
    html("thead", {}, html("tr", {}, html("th", { class: "left" }, "Source"),
      COLUMNS.map(([title, tip]) => html("th", { title: tip }, title)))),
    html("tbody", {}, sources.map((source) => source.row)));
  byId("cards").append(ratePanel(), ...sources.map((source) => source.card));
}

showTitle();
showRecording();
byId("model").append(facts({
  Kind: [html("b", {}, "cyclic"), ": sources that repeat, against a background that stays"],
  Caution: html("span", { class: "alert" }, "unbraid is not a medical device."),
}), noteList(overview.fit.notes));
byId("convergence").remove();
byId("overview").classList.add("halves");
showSources();
showCommand();
byId("mode").onchange = showCommand;
byId("when").hidden = true;
byId("back").onclick = () => byId("sources").scrollIntoView();
byId("copy").onclick = copyCommand;
