// The table of collectives, from the most bytes down.

const COLLECTIVES = {
  all_reduce: "Combines the devices' tensors, and gives each device the result",
  all_gather: "Gives each device the slices of all",
  reduce_scatter: "Sums the devices' tensors, and gives each device a slice of the sum",
  all_to_all: "Moves a split from one dimension of a tensor to another",
  permute: "Passes a tensor from each device to one other",
  send: "Passes activations or their gradients to the next stage",
  recv: "Takes activations or their gradients from the stage before",
};
const LINES_UNFOLDED = 3;

function drawCollectives() {
  const total = (call) => call.bytes * call.count;
  const calls = [...data.collectives].sort((a, b) => total(b) - total(a));
  byId("calls-table").hidden = calls.length === 0;
  byId("collectives-note").textContent = calls.length === 0 ?
    "The devices exchange nothing." :
    "What one device puts into collectives in a step. Calls of one kind and size share a row." +
      (data.timeline.loop?.stages > 1 ?
         " The counts are of the stage that exchanges the most, and the lines of all stages." :
         "");
  for (const call of calls) {
    const lines = call.sources.map(sourceLine);
    const folded = lines.splice(LINES_UNFOLDED);
    if (folded.length > 0)
      lines.push(html("details", {}, html("summary", {}, "more lines"), ...folded));
    const share = barPart(0, total(call) / total(calls[0]), cssColour(ACTIVITIES.exchange.colour));
    byId("calls").append(html(
      "tr", {}, html("td", {class: "word", title: COLLECTIVES[call.kind]}, call.kind),
      html("td", {class: "word"}, shortened(call.axes.join(", "), 40)),
      html("td", {class: "number"}, number(call.count)),
      html("td", {class: "number", title: plural(call.elements, "element")}, bytes(call.bytes)),
      html("td", {class: "number"}, bytes(total(call)), html("div", {class: "bar"}, share)),
      html("td", {}, ...lines)));
  }
}
