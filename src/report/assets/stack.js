// A total, split: its sources on top of each other, and the energy of each.

const layerName = (index) => textOf(stack?.layers[index].name);

// The rest has a grey of its own.
const layerColour = (index) => stateColour(layerName(index) === "rest" ? Infinity : index, Infinity);

function stackPlot() {
  const bins = stack.layers[0].means.length;
  let tops = Array(bins).fill(0);
  const edges = [tops, ...stack.layers.map((layer) =>
    (tops = tops.map((top, bin) => top + (layer.means[bin] ?? 0))))];
  const bounds = edges.map((edge) => [Math.min(...edge), Math.max(...edge)]).flat();
  const y = linearAxis(Math.min(...bounds), Math.max(...bounds), 5);
  const steps = (edge) => edge.flatMap((value, bin) => {
    const height = (255 * (1 - y.place(value))).toFixed(1);
    return [`${bin} ${height}`, `${bin + 1} ${height}`];
  });
  const shapes = stack.layers.map((_, index) => svg("path", {
    class: "layer",
    fill: layerColour(index),
    d: `M${[...steps(edges[index + 1]), ...steps(edges[index]).reverse()].join("L")}z`,
  }));
  const x = timeAxis(0, bins * stack.span);
  return plot({ name: "The sources on top of each other", height: 220, x, y, width: bins }, ...shapes);
}

function energyTable() {
  const total = stack.layers.reduce((sum, layer) => sum + layer.sum, 0);
  const energy = (sum) => (sum === null ? NOTHING : significant(rate ? sum / rate / 3600 : sum));
  const titles = [`Energy (reading \u00d7 ${rate ? "hours" : "samples"})`, "At least", "At most", "Share"];
  return html("table", {},
    html("thead", {}, html("tr", {}, html("th", { class: "left" }, "Source"),
      titles.map((title) => html("th", {}, title)))),
    html("tbody", {}, stack.layers.map((layer, index) => {
      const swatch = html("span", { class: "swatch" });
      swatch.style.background = layerColour(index);
      return html("tr", {},
        html("td", { class: "left" }, swatch, layerName(index) || `Source ${index}`),
        [layer.sum, layer.least, layer.most].map((sum) => html("td", {}, energy(sum))),
        html("td", {}, total > 0 ? percent(layer.sum / total) : NOTHING));
    })));
}

function showStack() {
  if (!stack) return;
  byId("sources").before(html("section", { id: "split", class: "panel" },
    html("h2", {}, "The total, split ", html("small", {}, `Means over ${duration(stack.span)}`)),
    html("div", { class: "stack" }, stackPlot()), energyTable()));
}
