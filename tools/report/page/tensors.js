// The choice of a tensor and a device, and the slice that results.

const TENSOR_KINDS = {
  parameter: "Parameters",
  input: "Inputs",
  activation: "Activations",
  state: "Optimizer's state",
};
const MOST_RUNS_DRAWN = 128;

const splitDims = (tensor) => tensor.dims.filter((dim) => dim.axes.length > 0);
const describeDims = (tensor) => `[${tensor.dims.map((dim) => dim.name).join(", ")}]`;

/** The hue follows the first split dimension, and the shade the others. */
function colourOfSlice(tensor, rank) {
  const [first, ...rest] = splitDims(tensor);
  if (!first) return "hsl(215 60% 76%)";
  const others = {axes: rest.flatMap((dim) => dim.axes)};
  const hue = 215 - (Math.min(waysOf(first) * 170, 320) * indexAlong(first, rank)) / waysOf(first);
  const shade = rest.length === 0 ? 0.4 : indexAlong(others, rank) / (waysOf(others) - 1);
  return `hsl(${hue} 55% ${87 - 22 * shade}%)`;
}

function describeDimension(dim, rank) {
  const {begin, share, period} = sliceOf(dim, rank);
  // Too many runs to tell apart are drawn as fewer, at the same pitch within their rounds.
  const drawn = Math.min(dim.rounds, MOST_RUNS_DRAWN);
  const bar = html(
    "div", {class: "bar"},
    ...range(drawn).map(
      (round) => barPart(
        (round + begin / period) / drawn, (round + (begin + share) / period) / drawn,
        "var(--accent)")));
  const axes = dim.axes.map((axis) => mesh[axis].name).join(" and ");
  const facts = [`${number(dim.size)} ${dim.size === 1 ? "entry" : "entries"}`];
  if (dim.padded > dim.size) {
    bar.append(html(
      "i", {class: "padding", style: `right: 0; width: ${100 - (100 * dim.size) / dim.padded}%`}));
    facts.push(`padded to ${number(dim.padded)} (hatched)`);
  }
  facts.push(axes ? `split ${number(waysOf(dim))} ways over ${axes}` : "not split");
  if (dim.byMicrobatch)
    facts.push(`in ${number(data.microbatches)} microbatches`);
  else if (dim.rounds > 1)
    facts.push(`interleaved in ${number(dim.rounds)} rounds`);
  return html(
    "div", {class: "dimension"}, html("span", {class: "held"}, describeSlice(dim, rank)),
    html("b", {}, dim.name), bar, html("p", {class: "note"}, facts.join(", ")));
}

function remarksOn(tensor) {
  const axes = tensor.dims.flatMap((dim) => dim.axes);
  const copies = deviceCount / waysOf({axes});
  const {stageAxes, leftOut} = data.tensors;
  const isActivation = tensor.kind === "activation";
  return [
    copies > 1 ? `${number(copies)} devices have this same slice.` :
                 "No other device has this slice.",
    isActivation && stageAxes.some((axis) => !axes.includes(axis)) &&
      "It lies outside the layers, so only the stages that need it compute it.",
    isActivation && tensor.dims.some((dim) => dim.byMicrobatch) &&
      "A device works on it one microbatch at a time.",
    tensor.kind === "parameter" && data.zero > 0 &&
      tensor.dims.some((dim) => dim.name.includes("@")) &&
      "ZeRO shards the master copy along the dimension with an @, and gathers it for use.",
    leftOut > 0 && `The list leaves out ${plural(leftOut, "further tensor")}.`,
  ].filter(Boolean)
    .join(" ");
}

/** The largest of those cut into the most slices: a parameter, if any is split. */
function firstToShow(list) {
  const slices = (tensor) => product(tensor.dims.map(waysOf));
  const size = (tensor) => product(tensor.dims.map((dim) => dim.size));
  const parameters = list.filter((tensor) => tensor.kind === "parameter" && slices(tensor) > 1);
  const candidates = parameters.length > 0 ? parameters : [...list];
  return candidates.sort((a, b) => slices(b) - slices(a) || size(b) - size(a))[0];
}

function drawTensors() {
  const {list} = data.tensors;
  byId("mesh").hidden = list.length === 0;
  if (list.length === 0) return;
  const [tensorChoice, deviceChoice] = [byId("tensor"), byId("device")];
  for (const [kind, label] of Object.entries(TENSOR_KINDS)) {
    const options = list.flatMap(
      (tensor, value) => tensor.kind === kind ?
        [html("option", {value}, shortened(`${tensor.name} ${describeDims(tensor)}`, 140))] :
        []);
    if (options.length > 0) tensorChoice.append(html("optgroup", {label}, ...options));
  }
  tensorChoice.value = list.indexOf(firstToShow(list));
  deviceChoice.max = deviceCount - 1;

  const grid = drawMesh((rank) => {
    deviceChoice.value = rank;
    showDevice();
  });

  function showDevice() {
    const tensor = list[tensorChoice.value];
    const rank = Math.min(Math.max(Math.floor(deviceChoice.value), 0), deviceCount - 1);
    const place = mesh.map(({name}, axis) => `${name} ${coordinateOf(rank, axis)}`).join(", ");
    grid.mark(rank);
    byId("slice").replaceChildren(
      html(
        "b", {},
        tensor.kind === "activation" ? `An activation ${describeDims(tensor)}` : tensor.name),
      sourceLine(tensor.source),
      html("h3", {}, `Device ${rank}${place ? ` (${place})` : ""} holds`),
      ...tensor.dims.map((dim) => describeDimension(dim, rank)),
      html("p", {class: "dimension"}, remarksOn(tensor)));
  }

  function showTensor() {
    const tensor = list[tensorChoice.value];
    const split = splitDims(tensor);
    grid.paint(
      (rank) => colourOfSlice(tensor, rank),
      (rank) => split.flatMap((dim) => [dim.name, describeSlice(dim, rank)]));
    const [first, ...rest] = split.map((dim) => dim.name);
    byId("mesh-note").textContent = [
      first ? `Devices with the same slice have the same colour. The hue follows ${first}` :
              "This tensor is not split",
      rest.length > 0 ? `, and the shade ${rest.join(" and ")}.` : ".",
      grid.shownCount < deviceCount ?
        ` The grid shows ${
          number(grid.shownCount)} evenly spaced devices; type a number to see any other.` :
        "",
    ].join("");
    showDevice();
  }

  tensorChoice.addEventListener("change", showTensor);
  deviceChoice.addEventListener("input", showDevice);
  showTensor();
}
