// Numbers as text, and text as elements. Nothing in these scripts parses a string as HTML.

const UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
];

const BYTE_UNITS = [
  [1e12, "TB"],
  [1e9, "GB"],
  [1e6, "MB"],
  [1e3, "kB"],
  [1, "B"],
];

const unitFor = (value, units = UNITS) =>
  units.find(([size]) => value >= size * 0.9995) ?? units.at(-1);

/** Three significant digits, in the unit that suits. */
function formatScaled(amount, units) {
  const [size, unit] = unitFor(amount, units);
  const value = amount / size;
  const decimals = size === 1 ? 0 : (value < 99.95) + (value < 9.995);
  return `${value.toFixed(decimals)} ${unit}`;
}

const formatDuration = (nanos) => formatScaled(nanos, UNITS);
const formatBytes = (bytes) => formatScaled(bytes, BYTE_UNITS);
const formatRate = (bytes, nanos) => `${formatBytes(1e9 * ratio(bytes, nanos))}/s`;

/** An instant in the unit of `scale`, with enough digits to tell steps of `resolution` apart. */
function formatInstant(nanos, scale, resolution) {
  const [size, unit] = unitFor(scale);
  const decimals = Math.ceil(Math.log10(size / Math.max(resolution, 1)) - 1e-9);
  return `${(nanos / size).toFixed(Math.max(decimals, 0))} ${unit}`;
}

const formatPercent = (fraction) => `${(100 * fraction).toFixed(1)}%`;
const formatCount = (count) => count.toLocaleString("en-US");
const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const shorten = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);
const cssColor = (rgb) => `#${rgb.toString(16).padStart(6, "0")}`;
const ratio = (part, whole) => (whole > 0 ? part / whole : 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const byId = (id) => document.getElementById(id);

/** Strings among `children` become text nodes. */
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function swatch(color, className = "swatch") {
  const node = element("i", { className });
  node.style.background = color;
  return node;
}

const named = (name, ...before) =>
  element("span", { className: "name", title: shorten(name, 500) }, ...before, name);

const link = (text, onclick) => element("button", { className: "link", onclick }, text);

const definition = ([term, ...value]) =>
  element("div", {}, element("dt", {}, term), element("dd", {}, ...value));

function fillTable(table, headings, rows) {
  const row = (tag) => (cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const body = element("tbody", {});
  for (const cells of rows) body.append(row("td")(cells));
  table.append(element("thead", {}, row("th")(headings)), body);
}
