// A source's card. Its plots are drawn when it nears the screen.

const STATE_COLUMNS = [
  ["Time", "Share of the decoded samples", (state, total) => (total ? percent(state.samples / total) : NOTHING)],
  ["Visits", "How often the decoded path enters the state", (state) => whole(state.visits)],
  ["Dwell", "The mean length of those visits",
    (state) => (state.visits ? duration(state.samples / state.visits) : NOTHING)],
  ["Expected", "The mean dwell that the model's transitions imply",
    (state) => (state.dwell === null ? NOTHING : duration(state.dwell))],
  ["Mean", "Of the source in this state; with an AR filter, of its innovation",
    (state) => (Math.abs(state.mean) < state.deviation / 200 ? "0" : significant(state.mean, 2))],
  ["SD", "Its standard deviation", (state) => significant(state.deviation, 2)],
];

// Named states have only what was counted.
const COUNTED_COLUMNS = 3;

function statesPart(source) {
  const { states, measures } = source;
  const columns = hasEvents(source) ? STATE_COLUMNS.slice(0, COUNTED_COLUMNS) : STATE_COLUMNS;
  const total = states.reduce((sum, state) => sum + state.samples, 0);
  const headings = columns.map(([title, tip]) => html("th", { title: tip }, title));
  const rows = states.map((state, k) => html("tr", {},
    html("td", { class: "left" },
      html("span", { class: "swatch", style: `background: ${stateColour(k, states.length)}` }),
      textOf(state.name) || `${k}`),
    columns.map(([, , words]) => html("td", {}, words(state, total)))));
  const details = hasEvents(source) ? [source.label ? "when the artefact shows" : "when it speaks"] : [
    overview.model.kind === "coupled" && "shared by all sources",
    measures.order > 0 && `of the innovations of an AR filter of order ${measures.order}`,
  ];
  return part("states", "States", details.filter(Boolean).join(", "), html("div", { class: "scroll" },
    html("table", {}, html("thead", {}, html("tr", {}, html("th", { class: "left" }, "State"), headings)),
      html("tbody", {}, rows))));
}

function emptyCard(source) {
  const measures = MEASURES.filter((measure) => measure.value(source) !== null).map((measure) =>
    html("span", {}, `${measure.title} `, measureWords(measure, source, "b")));
  const others = inseparableGroups.find((group) => group.includes(source))
    ?.filter((other) => other !== source).map((other) => other.index);
  const warning = others ? html("span", { class: "alert" }, `Inseparable from ${others.join(", ")}`) : null;
  return html("section", { class: "panel card", id: `source-${source.index}` }, html("header", {},
    html("h2", {}, html("label", {}, tickBox(source), `Source ${source.index}`,
      layerName(source.index) ? `: ${layerName(source.index)}` : null)), measures, warning,
    labelLine(source)));
}

function drawCard(source) {
  if (source.card.classList.contains("drawn")) return;
  if (source.sound) source.card.firstChild.append(player(source));
  source.card.append(html("div", { class: source.pattern ? "parts" : "parts patternless" },
    source.spectrogram && spectrogramPart(source), traceParts(source), spectrumPart(source),
    statesPart(source), source.pattern && patternPart(source)));
  source.card.classList.add("drawn");
}

function showCards() {
  const nearing = new IntersectionObserver((entries) => {
    for (const { isIntersecting, target } of entries) {
      if (isIntersecting) drawCard(sources.find((source) => source.card === target));
    }
  }, { rootMargin: "800px" });
  for (const source of sources) {
    source.card = byId("cards").appendChild(emptyCard(source));
    nearing.observe(source.card);
  }
}
