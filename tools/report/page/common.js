// What all sections share. Users' names reach the page only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const mesh = data.mesh.map(([name, size]) => ({name, size}));
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const product = (numbers) => numbers.reduce((a, b) => a * b, 1);
const range = (count) => Array.from({length: count}, (_, i) => i);
const deviceCount = product(mesh.map((axis) => axis.size));

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS(byId("devices").namespaceURI, tag), attributes, children);

const number = (value) => value.toLocaleString("en-US");
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const shortened = (text, most) =>
  text.length <= most ? text : `${text.slice(0, Math.max(most - 1, 0))}…`;

function bytes(count) {
  if (count < 1024) return `${count} B`;
  const power = Math.floor(Math.log2(count) / 10);
  return `${(count / 1024 ** power).toFixed(2)} ${"KMGTPEZ"[power - 1]}iB`;
}

function timeUnit(seconds) {
  if (seconds >= 1 || seconds === 0) return [1, "s"];
  return seconds >= 1e-3 ? [1e-3, "ms"] : [1e-6, "µs"];
}

function duration(seconds) {
  const [unit, name] = timeUnit(seconds);
  return `${(seconds / unit).toFixed(2)} ${name}`;
}

/** Round numbers from `low` to `high`, at most about `most` of them. */
function ticksBetween(low, high, most) {
  if (!(high > low)) return [low];
  const least = (high - low) / most;
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= least);
  const first = Math.ceil(low / step);
  return range(Math.floor(high / step) - first + 1)
    .map((i) => +((first + i) * step).toPrecision(12));
}

const swatch = (colour) => html("i", {class: "swatch", style: `background: ${colour}`});

/** A part of a `.bar`, between two shares of its width. */
const barPart = (from, to, colour) =>
  html("i", {style: `left: ${100 * from}%; width: ${100 * (to - from)}%; background: ${colour}`});

function sourceLine(index) {
  const {file, line, text} = data.sources[index];
  const place = line > 0 ? `${file.split("/").pop()}:${line}` : "added by the compiler";
  return html("div", {class: "source", title: file}, html("code", {}, html("b", {}, place), text));
}

/** While the pointer is over `element`, shows the lines that `linesAt(event)` returns, if any. */
function explainOnHover(element, linesAt) {
  const tip = byId("tip");
  element.addEventListener("pointerleave", () => (tip.hidden = true));
  element.addEventListener("pointermove", (event) => {
    const lines = linesAt(event).filter(Boolean);
    tip.hidden = lines.length === 0;
    tip.replaceChildren(...lines.map((line) => html("div", {}, ...[line].flat())));
    const beside = (at, size, room) =>
      (at + 14 + size < room ? at + 14 : Math.max(at - 14 - size, 0));
    tip.style.left = "0";
    tip.style.top = `${beside(event.clientY, tip.offsetHeight, innerHeight)}px`;
    tip.style.left = `${beside(event.clientX, tip.offsetWidth, innerWidth - 20)}px`;
  });
}
