// The three panels at the top: the recording, the model and its convergence.

const MODEL_WORDS = {
  independent: "a chain for each source",
  factorial: "with sensor noise, so sources are posterior means",
  coupled: "one chain for all sources",
  convolutive: "filters for delays and echoes",
};

// Rows with no value are left out.
const facts = (rows) => html("dl", {}, Object.entries(rows).filter(([, value]) => value)
  .flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));

const noteList = (notes) =>
  notes.length ? html("ul", { class: "notes" }, notes.map((note) => html("li", {}, textOf(note)))) : "";

// Lists of the items that have the same key.
function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), []);
    groups.get(keyOf(item)).push(item);
  }
  return [...groups.values()];
}

function showRecording() {
  const { samples, shown, segments, channels, leftOut, references } = recording;
  const units = [...new Set(channels.map((channel) => textOf(channel.unit)))].filter(Boolean);
  const omissions = grouped(leftOut, (channel) => channel.reason).map((group) => {
    const reason = group[0].reason ? ` (${textOf(group[0].reason)})` : "";
    return html("div", {}, group.map((channel) => textOf(channel.name)).join(", ") + reason);
  });
  const names = channels.some((channel) => channel.name) && html("details", {},
    html("summary", {}, whole(channels.length)), channels.map((_, c) => channelName(c)).join(", "));
  const inputs = overview.command.inputs.map((input) => html("div", {}, textOf(input)));
  byId("recording").append(facts({
    [inputs.length > 1 ? "Files" : "File"]: inputs.length > 0 && inputs,
    Format: textOf(recording.format),
    Length: (rate ? `${duration(samples)}, ` : "") + counted(samples, "sample"),
    Rate: rate ? `${significant(rate, 6)} Hz` : "unknown, so times are in samples",
    Segments: segments > 1 && whole(segments),
    Channels: names || whole(channels.length),
    Units: units.join(", "),
    "Left out": omissions.length > 0 && omissions,
    References: references.map((_, r) => referenceName(r)).join(", "),
    Gaps: shown < samples &&
      `${counted(samples - shown, "sample")} missing, bad, flat or glitched: shaded, and not measured`,
  }), noteList(recording.notes));
}

const inseparableGroups =
  grouped(sources, (source) => source.measures.group).filter((group) => group.length > 1);

function showModel() {
  const { model, fit } = overview;
  const alike = inseparableGroups.map((group) => group.map((source) => source.index).join(", "));
  byId("model").append(facts({
    Kind: [html("b", {}, model.kind), `: ${MODEL_WORDS[model.kind]}`],
    States: spread(sources.map((source) => source.measures.states)),
    "AR order": model.kind !== "convolutive" && spread(sources.map((source) => source.measures.order)),
    Innovations: model.innovations,
    Noise: fit.noiseCorrected && "corrected for",
    "High-pass": model.highpass > 0 && `${significant(model.highpass)} Hz, in the fit and on this page`,
    Inseparable: alike.length > 0 && html("span", { class: "alert" }, `sources ${alike.join("; ")}`),
  }), noteList(fit.notes));
}

function historyPart(history) {
  const objectives = history.map(([, objective]) => objective);
  const [low, high, last] = [Math.min(...objectives), Math.max(...objectives), objectives.at(-1)];
  const x = linearAxis(1, history.at(-1)[0], 6, "", 1);
  const y = linearAxis(low - last, high - last, 4);
  const points = history.map(([iteration, objective]) => [iteration, objective - last]);
  return part("history", "Objective by iteration", "nats per sample, less the last",
    curvePlot({ name: "The objective by iteration", height: 80, x, y }, points));
}

function showConvergence() {
  const { outcome, iterations, algorithm, samples, logLikelihood, history } = overview.fit;
  const words = outcome && `${outcome.replace(/[-_]/g, " ")} after ${counted(iterations, "iteration")}`;
  byId("convergence").append(facts({
    Outcome: outcome ? html("span", { class: outcome === "converged" ? "" : "alert" }, words)
      : "given, not fitted",
    Algorithm: algorithm,
    "Fitted to": samples > 0 && counted(samples, "sample"),
    "Log-likelihood": logLikelihood !== null && samples > 0 &&
      `${significant(logLikelihood / samples, 5)} nats per sample`,
  }), history.length > 1 ? historyPart(history) : "");
}

function showTitle() {
  const title = textOf(overview.title) || "Separated sources";
  document.title = `${title} ${NOTHING} unbraid`;
  byId("title").textContent = title;
  byId("summary").textContent = `${counted(sources.length, "source")} in ` +
    `${counted(recording.channels.length, "channel")}, over ${duration(recording.samples)}`;
  byId("credit").textContent = `Made by unbraid ${overview.version}`;
}

function showOverview() {
  showTitle();
  showRecording();
  showModel();
  showConvergence();
}
