// The grid of devices.

const MESH = {
  width: 640,
  height: 400,
  left: 72,
  top: 36,
  mostDevices: 4096,
  largestCell: 150
};

/** For each axis, the coordinates to draw: all, or evenly spaced ones in a very large mesh. */
function shownCoordinates() {
  const counts = mesh.map((axis) => axis.size);
  while (product(counts) > MESH.mostDevices) {
    const longest = counts.indexOf(Math.max(...counts));
    counts[longest] = Math.ceil(counts[longest] / 2);
  }
  return counts.map(
    (count, axis) =>
      range(count).map((i) => Math.floor((i * (mesh[axis].size - 1)) / Math.max(count - 1, 1))));
}

/**
 * Nests `levels`, outermost first, along one side: gives each its pitch in cells, gaps included.
 */
function nested(levels) {
  let length = 1;
  const pitched = [];
  for (const level of [...levels].reverse()) {
    const pitch = length + 0.35 * pitched.length;
    length += pitch * (level.count - 1);
    pitched.unshift({...level, pitch});
  }
  return {levels: pitched, length};
}

/** Sends each axis across or down, or wraps a long one into rows, to get the largest cells. */
function bestArrangement(shown) {
  let choices = [{across: [], down: []}];
  shown.forEach(({length: count}, axis) => {
    if (count === 1) return;
    const whole = {axis, count, stride: 1};
    const widths = count > 64 || (count > 16 && count === deviceCount) ? [8, 16, 32, 64] : [];
    choices = choices.flatMap(
      ({across, down}) =>
        [{across, down: [...down, whole]},
         {across: [...across, whole], down},
         ...widths.filter((width) => width < count)
           .map((width) => ({
                  across: [...across, {axis, count: width, stride: 1}],
                  down: [...down, {axis, count: Math.ceil(count / width), stride: width}],
                })),
    ]);
  });
  const measured = choices.map((choice) => {
    const [across, down] = [nested(choice.across), nested(choice.down)];
    return {across, down, cell: Math.min(MESH.width / across.length, MESH.height / down.length)};
  });
  const best = measured.reduce((a, b) => (b.cell > a.cell ? b : a));
  return {...best, cell: Math.min(best.cell, MESH.largestCell)};
}

function axisLabels({across, down, cell}, shown) {
  const caption = ({levels}) =>
    levels.map(({axis}) => shortened(mesh[axis].name, 24)).join(", then ");
  const ticks = ({levels: [outer], length}, room) => {
    if (!outer) return [];
    const block = length - outer.pitch * (outer.count - 1);
    const every = 2 ** Math.max(Math.ceil(Math.log2(room / (outer.pitch * cell))), 0);
    return range(outer.count)
      .filter((i) => i % every === 0)
      .map((i) => [(i * outer.pitch + block / 2) * cell, shown[outer.axis][i * outer.stride]]);
  };
  const middle = {"text-anchor": "middle"};
  const turned = `translate(11, ${MESH.top + (down.length * cell) / 2}) rotate(-90)`;
  return [
    svg(
      "text", {...middle, class: "strong", x: MESH.left + (across.length * cell) / 2, y: 12},
      caption(across)),
    svg("text", {...middle, class: "strong", transform: turned}, caption(down)),
    ...ticks(across, 44)
      .map(([x, at]) => svg("text", {...middle, x: MESH.left + x, y: MESH.top - 6}, at)),
    ...ticks(down, 18).map(
      ([y, at]) => svg("text", {"text-anchor": "end", x: MESH.left - 5, y: MESH.top + y + 4}, at)),
  ];
}

/** Draws the grid, and calls `onPoint` with the rank of a device that is pointed at. */
function drawMesh(onPoint) {
  const shown = shownCoordinates();
  const arrangement = bestArrangement(shown);
  const {across, down, cell} = arrangement;
  const offset = ({levels}, place) => cell *
    sum(levels.map(
      ({axis, count, stride, pitch}) => pitch * (Math.floor(place[axis] / stride) % count)));
  const places =
    shown.reduce((all, own) => all.flatMap((place) => own.map((_, i) => [...place, i])), [[]]);
  const side = cell - Math.min(cell / 10, 5);
  const squares = new Map();
  for (const place of places) {
    const rank = sum(place.map((i, axis) => shown[axis][i] * strideOf(axis)));
    const [x, y] = [MESH.left + offset(across, place), MESH.top + offset(down, place)];
    const box = {x, y, width: side, height: side, rx: Math.min(side / 8, 6)};
    const square = svg("rect", {...box, "data-rank": rank});
    for (const name of ["pointerenter", "click"])
      square.addEventListener(name, () => onPoint(rank));
    squares.set(rank, {box, square});
  }

  const [texts, outline] = [svg("g", {}), svg("g", {})];
  const viewBox = `0 0 ${MESH.left + MESH.width + 14} ${MESH.top + down.length * cell + 2}`;
  filled(byId("devices"), {viewBox}, [
    ...axisLabels(arrangement, shown),
    ...[...squares.values()].map(({square}) => square),
    texts,
    outline,
  ]);

  // Half a number would read as another.
  const fitted = (line) => shortened(line, Math.floor(side / 6.8)).replace(/[\d–]+…$/, "…");
  const textsOf = (rank, {x, y}, lines) => {
    const all = side < 90 ? [`${rank}`] : [`device ${rank}`, ...lines.slice(0, 2 * Math.floor((side - 20) / 32))];
    return all.map(
      (line, i) => svg(
        "text", {
          class: "strong",
          "text-anchor": "middle",
          "font-weight": i === 0 && side >= 90 ? "bold" : "normal",
          x: x + side / 2,
          y: y + side / 2 + 4 + 16 * (i - (all.length - 1) / 2),
        },
        fitted(line)));
  };
  return {
    shownCount: places.length,
    paint(colourOf, linesOf) {
      texts.replaceChildren();
      for (const [rank, {box, square}] of squares) {
        square.setAttribute("fill", colourOf(rank));
        if (side >= 8 * `${deviceCount}`.length + 6)
          texts.append(...textsOf(rank, box, linesOf(rank)));
      }
    },
    mark(rank) {
      outline.replaceChildren();
      if (squares.has(rank))
        outline.append(svg("rect", {...squares.get(rank).box, class: "chosen"}));
    },
  };
}
