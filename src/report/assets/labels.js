// What each source is. A model has labels for all of its sources, or for none.

const labelled = sources.some((source) => source.label !== null);
const isArtefact = (source) => labelled && source.label.name !== "other";

const LABEL_ORDER = ["eyes", "heart", "muscle", "mains", "channel", "other"];
const LABEL_COLUMN = {
  title: "Label",
  tip: "What the source seems to be, and the confidence from 0 to 1. Artefacts start ticked",
  value: ({ label }) => LABEL_ORDER.indexOf(label.name) - label.confidence / 2,
};

function labelWords(source) {
  const { name, confidence, reason } = source.label;
  return html("span", { title: textOf(reason) },
    html(isArtefact(source) ? "b" : "span", { class: isArtefact(source) ? "alert" : "absent" }, name),
    html("span", { class: "absent" }, ` ${fixed(confidence, 2)}`));
}

const labelLine = (source) => labelled &&
  html("span", { class: "reason" }, labelWords(source), source.label.reason && `: ${textOf(source.label.reason)}`);

// An artefact that comes and goes is shown with two named states: quiet, and its event.
const hasEvents = (source) => "name" in source.states[0];
const eventWords = (source) =>
  hasEvents(source)
    ? counted(source.states[1].visits, source.label ? textOf(source.states[1].name) : "phrase")
    : null;
