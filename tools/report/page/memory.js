// The stacked chart of memory in use, and the table of the largest buffers.

// From the bottom up, the steady kinds first.
const MEMORY_COLOURS = {
  optimizer: "#8d7cc9",
  parameters: "#4a86d9",
  cache: "#9bc45f",
  gradients: "#41b39a",
  activations: "#f2b04e",
  staging: "#df7a86",
};
const RESERVE_COLOUR = "#dde1e7";
const MEMORY = {
  width: 1150,
  height: 200,
  left: 66,
  top: 20
};

/** The number of moments before `step`, as a share of them all. */
function shareBefore(step) {
  const {moments} = data.memory;
  return moments.filter((moment) => moment.step < step).length / moments.length;
}

const describeLoop = ({name, count, isScan}) =>
  isScan && name !== "chunks"
    ? `${name} through ${plural(count, "layer")}`
    : `${name} × ${number(count)}`;
const liveAt = (moment, kind) => moment.live[data.memory.kinds.indexOf(kind)];

function drawMemoryChart() {
  const {moments, loops, buffers, reserve} = data.memory;
  const {peak} = data.check.memory;
  // A far higher limit would flatten the chart.
  const limit = data.memoryLimit <= 2 * peak ? data.memoryLimit : 0;
  const most = Math.max(peak, limit);
  const x = (share) => MEMORY.left + share * (MEMORY.width - MEMORY.left);
  const y = (count) => MEMORY.top + MEMORY.height * (1 - count / most);
  const level = (count, look) =>
    svg("line", {x1: x(0), x2: x(1), y1: y(count), y2: y(count), ...look});
  const chart = byId("memory-chart");

  chart.append(svg(
    "rect",
    {x: x(0), y: y(peak), width: x(1) - x(0), height: y(0) - y(reserve), fill: RESERVE_COLOUR}));
  const power = Math.floor(Math.log2(most) / 10);
  for (const tick of ticksBetween(0, most / 1024 ** power, 5)) {
    const count = tick * 1024 ** power;
    chart.append(
      level(count, {stroke: "#e6e9ee"}),
      svg(
        "text", {x: x(0) - 6, y: y(count) + 4, "text-anchor": "end"},
        `${tick} ${bytes(most).split(" ")[1]}`));
  }
  const kinds = Object.keys(MEMORY_COLOURS);
  // Each area reaches down to zero, and the lower ones are drawn over it.
  for (const top of range(kinds.length).reverse()) {
    const steps = moments.map(
      (moment, i) => `V${y(sum(kinds.slice(0, top + 1).map((kind) => liveAt(moment, kind))))}H${
        x((i + 1) / moments.length)}`);
    chart.append(svg(
      "path", {d: `M${x(0)} ${y(0)}${steps.join("")}V${y(0)}Z`, fill: MEMORY_COLOURS[kinds[top]]}));
  }
  chart.append(
    level(peak, {stroke: "#1c2430", "stroke-dasharray": "5 4"}),
    svg("text", {class: "strong", x: x(0) + 4, y: y(peak) - 5}, `peak ${bytes(peak)}`));
  if (limit > 0) {
    chart.append(
      level(limit, {stroke: "#b3261e", "stroke-width": 1.5}),
      svg(
        "text", {class: "strong", x: x(1) - 4, y: y(limit) - 5, "text-anchor": "end"},
        `limit ${bytes(limit)}`));
  }

  const rows = new Set(loops.map((loop) => loop.isScan)).size;
  for (const loop of loops) {
    const {name, first, last, isScan} = loop;
    const [from, to] = [x(shareBefore(first)), x(shareBefore(last + 1))];
    const label = [describeLoop(loop), name].find((text) => 7 * text.length <= to - from);
    if (!label) continue;
    const top = y(0) + 4 + (isScan ? 0 : 21 * (rows - 1));
    chart.append(
      svg("rect", {x: from, y: top, width: to - from - 1, height: 18, rx: 3, fill: "#e6e9ee"}),
      svg("text", {x: (from + to) / 2, y: top + 13, "text-anchor": "middle"}, label));
  }
  chart.setAttribute("viewBox", `0 0 ${MEMORY.width} ${y(0) + 6 + 21 * rows}`);

  explainOnHover(chart, (event) => {
    const box = chart.getBoundingClientRect();
    const share = (((event.clientX - box.left) / box.width) * MEMORY.width - x(0)) / (x(1) - x(0));
    const moment = moments[Math.floor(share * moments.length)];
    if (!moment) return [];
    const isNow = ({first, last}) => first <= moment.step && moment.step <= last;
    const largest = buffers.find(isNow);
    return [
      html("b", {}, `${bytes(sum(moment.live))} in use`),
      loops.filter(isNow).map(describeLoop).join(", "),
      moment.op,
      ...[...kinds].reverse().map(
        (kind) => [swatch(MEMORY_COLOURS[kind]), `${kind} ${bytes(liveAt(moment, kind))}`]),
      largest && `The largest, of ${bytes(largest.bytes)}: ${largest.what}`,
    ];
  });
}

function drawMemory() {
  const {moments, buffers, reserve, evaluationIsLarger} = data.memory;
  const {memory} = data.check;
  const addToLegend = (colour, text) =>
    byId("memory-legend").append(html("span", {}, swatch(colour), text));
  for (const [kind, colour] of Object.entries(MEMORY_COLOURS)) {
    if (kind in memory)
      addToLegend(colour, `${kind} ${bytes(memory[kind])}`);
    else if (moments.some((moment) => liveAt(moment, kind) > 0))
      addToLegend(colour, `${kind} for collectives`);
  }
  if (reserve > 0) addToLegend(RESERVE_COLOUR, `reserve for CUDA ${bytes(reserve)}`);
  byId("memory-note").textContent = [
    "The peak is what each device allocates, so it includes the gaps between buffers.",
    memory.workspace > 0 ? ` meshc check lists ${bytes(memory.workspace)} of it as workspace.` : "",
    evaluationIsLarger ?
      " The evaluation needs more than the training step drawn here, and sets the peak." :
      "",
  ].join("");
  drawMemoryChart();
  for (const {kind, bytes: size, what, first, last} of buffers) {
    const life = barPart(shareBefore(first), shareBefore(last + 1), MEMORY_COLOURS[kind]);
    byId("buffers").append(html(
      "tr", {}, html("td", {class: "number"}, bytes(size)),
      html("td", {class: "word"}, swatch(MEMORY_COLOURS[kind]), kind), html("td", {}, what),
      html("td", {}, html("div", {class: "bar"}, life))));
  }
}
