// The measures of the sources, and their sortable table.

// Past this many references, one column gives each source's closest.
const MOST_REFERENCE_COLUMNS = 4;
const STRONG_CORRELATION = 0.5;

for (const source of sources) source.correlations = unpackFractions(source.correlations);

const closestReference = (source) => indexOfLargest(source.correlations.map(Math.abs));

function correlationMeasure(title, referenceOf, named) {
  return {
    title,
    tip: "Pearson's correlation with a reference channel, sorted by size",
    value: (source) => source.correlations[referenceOf(source)],
    rank: Math.abs,
    words: (value, source) =>
      (named ? `${referenceName(referenceOf(source))}: ` : "") + fixed(value, 2),
    stands: (value) => Math.abs(value) >= STRONG_CORRELATION,
  };
}

const ownMeasure = (key, title, tip, words) =>
  ({ key, title, tip, words, value: (source) => source.measures[key] });

const MEASURES = [
  ownMeasure("share", "Variance", "Share of the channels' variance, each channel counting equally", percent),
  ownMeasure("sir", "Predicted SIR", "The source's power over what is left of the others in it",
    (value) => `${fixed(value, 0)} dB`),
  ownMeasure("kurtosis", "Kurtosis", "0 for Gaussian values; high for spikes and bursts",
    (value) => fixed(value, 1)),
  ownMeasure("peak", "Peak", "The frequency with the most power", frequency),
  ownMeasure("beat", "Beat", "The rate of a regular beat, from 30 to 240 a minute",
    (value) => `${fixed(value, 0)} /min`),
  ...(recording.references.length > MOST_REFERENCE_COLUMNS
    ? [correlationMeasure("Closest reference", closestReference, true)]
    : recording.references.map((_, r) => correlationMeasure(`r with ${referenceName(r)}`, () => r))),
].filter((measure) => sources.some((source) => measure.value(source) !== null));

function measureWords(measure, source, tag) {
  const value = measure.value(source);
  if (value === null) return html("span", { class: "absent" }, NOTHING);
  return html(tag, { class: measure.stands?.(value) ? "alert" : "" }, measure.words(value, source));
}

// Sources with no value come last either way.
function sortBy(measure, heading, firstFalling) {
  const current = heading.getAttribute("aria-sort");
  const falling = current ? current === "ascending" : firstFalling;
  byId("table").querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", falling ? "descending" : "ascending");
  const key = (source) => {
    const value = measure.value(source);
    return value === null ? Number.MAX_VALUE : (measure.rank?.(value) ?? value) * (falling ? -1 : 1);
  };
  const sorted = [...sources].sort((a, b) => key(a) - key(b));
  byId("table").tBodies[0].append(...sorted.map((source) => source.row));
  byId("cards").append(...sorted.map((source) => source.card));
}

function sortingHeading(measure, attributes = {}, firstFalling = true) {
  const button = html("button", { type: "button", title: measure.tip ?? "" }, measure.title);
  const heading = html("th", { scope: "col", ...attributes }, button);
  button.onclick = () => sortBy(measure, heading, firstFalling);
  return heading;
}

function sourceRow(source, largestShare) {
  const width = (70 * source.measures.share) / largestShare || 0;
  const meter = html("span", { class: "meter", style: `width: ${width}px` });
  const row = html("tr", {},
    html("td", { class: "left" }, html("label", {}, tickBox(source), `${source.index}`,
      layerName(source.index) ? ` ${layerName(source.index)}` : null)),
    scalps.length > 0 && html("td", {}, scalps.map((_, map) => mapCanvas(source, map, 40, 0))),
    labelled && html("td", { class: "left" }, labelWords(source)),
    html("td", {}, sketch(source)),
    MEASURES.map((measure) =>
      html("td", {}, measure.key === "share" && meter, measureWords(measure, source, "span"))),
    html("td", {}, eventWords(source) ?? `${source.states.length}`));
  row.onclick = (event) => event.target.closest("label") || source.card.scrollIntoView();
  return row;
}

function showTable() {
  byId("count").textContent = counted(sources.length, "source");
  const largestShare = Math.max(...sources.map((source) => source.measures.share));
  for (const source of sources) source.row = sourceRow(source, largestShare);
  const number = { title: "Source", value: (source) => source.index };
  byId("table").append(
    html("thead", {}, html("tr", {},
      sortingHeading(number, { class: "left", "aria-sort": "ascending" }, false),
      scalps.length > 0 && html("th", { class: "left" }, "Map"),
      labelled && sortingHeading(LABEL_COLUMN, { class: "left" }, false),
      html("th", { class: "left" }, "Trace"),
      MEASURES.map((measure) => sortingHeading(measure)),
      sortingHeading({ title: "States", value: (source) => source.states.length }))),
    html("tbody", {}, sources.map((source) => source.row)));
}
