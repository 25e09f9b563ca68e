// The library's findings, and their wording. Times come in samples, and frequencies in cycles per
// sample. The user's text enters the page only as text nodes.

const { overview, stack, sources: studied } =
  JSON.parse(document.getElementById("findings").textContent);
const { recording } = overview;
const sources = studied.list.map((source, index) => ({ ...source, index }));
const rate = recording.rate;
const NOTHING = "\u2013";

function bytesOf(characters) {
  const bytes = new Uint8Array(characters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
  return bytes;
}

// Text comes as one character for each byte.
const textOf = (characters) => new TextDecoder().decode(bytesOf(characters ?? ""));
const unpack = (packed) => bytesOf(atob(packed.bytes));

function unpackFractions(packed) {
  const view = new DataView(unpack(packed).buffer);
  return Array.from({ length: view.byteLength / 2 }, (_, i) => {
    const value = view.getInt16(2 * i, true);
    return value === -32768 ? null : (value / 32767) * packed.scale;
  });
}

const channelName = (index) => textOf(recording.channels[index].name) || `channel ${index}`;
const referenceName = (index) => textOf(recording.references[index]) || `reference ${index}`;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child !== null && child !== false));
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const byId = (id) => document.getElementById(id);

const withMinus = (text) => text.replace(/^-(?=.*[1-9])/, "\u2212").replace(/^-/, "");
const fixed = (value, decimals) => withMinus(value.toFixed(decimals));
const WHOLE_NUMBERS = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const whole = (value) => withMinus(WHOLE_NUMBERS.format(value));
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (fraction) =>
  fraction > 0 && fraction < 0.0005 ? "<0.1%" : `${fixed(100 * fraction, 1)}%`;

function significant(value, digits = 3) {
  const size = Math.abs(value);
  if (size >= 1e7 || (size > 0 && size < 1e-4)) return withMinus(value.toExponential(digits - 2));
  return size >= 10 ** digits ? whole(value) : withMinus(String(Number(value.toPrecision(digits))));
}

function duration(samples) {
  if (!rate) return `${significant(samples)} sample${samples === 1 ? "" : "s"}`;
  const seconds = samples / rate;
  const units = [[172800, 86400, "days"], [7200, 3600, "h"], [300, 60, "min"], [1, 1, "s"]];
  const [, size, unit] = units.find(([from]) => seconds >= from) ?? [0, 0.001, "ms"];
  return `${significant(seconds / size)} ${unit}`;
}

function interval(first, count) {
  if (!rate) return `samples ${whole(first)} to ${whole(first + count - 1)}`;
  const decimals = Math.min(6, Math.max(0, 2 - Math.floor(Math.log10(count / rate) + 0.5)));
  const seconds = (samples) => Number((samples / rate).toFixed(decimals));
  return `${seconds(first)} to ${seconds(first + count)} s`;
}

const frequency = (cycles) =>
  rate ? `${significant(cycles * rate)} Hz` : `${significant(cycles)} /sample`;

// "3" or "2 to 4".
function spread(values) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  return least === most ? `${least}` : `${least} to ${most}`;
}
