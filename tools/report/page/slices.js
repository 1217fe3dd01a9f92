// Which entries of a tensor a device holds. Ranks count through the mesh, its last axis fastest.

const strideOf = (axis) => product(mesh.slice(axis + 1).map(({size}) => size));
const coordinateOf = (rank, axis) => Math.floor(rank / strideOf(axis)) % mesh[axis].size;
const waysOf = (dim) => product(dim.axes.map((axis) => mesh[axis].size));
const indexAlong = (dim, rank) =>
  dim.axes.reduce((index, axis) => index * mesh[axis].size + coordinateOf(rank, axis), 0);

/** The device has `share` entries from `begin` on, and again every `period`, `rounds` times. */
function sliceOf(dim, rank) {
  const period = dim.padded / dim.rounds;
  const share = period / waysOf(dim);
  const begin = share * indexAlong(dim, rank);
  // The runs that start at a true entry, and the true entries among them.
  const runs = Math.max(Math.ceil((dim.size - begin) / period), 0);
  const runAt =
    (round) => [begin + round * period, Math.min(begin + round * period + share, dim.size)];
  const held = runs === 0 ? 0 : (runs - 1) * share + runAt(runs - 1)[1] - runAt(runs - 1)[0];
  return {begin, share, period, runs, runAt, padding: share * dim.rounds - held};
}

/** As in "0–1, 8–9", with both ends included. */
function describeSlice(dim, rank) {
  if (dim.axes.length === 0 && dim.padded === dim.size) return "all";
  const {runs, runAt, padding} = sliceOf(dim, rank);
  const run = (round) => {
    const [begin, end] = runAt(round);
    return end - begin === 1 ? `${begin}` : `${begin}–${end - 1}`;
  };
  if (runs === 0) return "only padding";
  const listed = runs <= 4 ? range(runs).map(run) : [run(0), run(1), "…", run(runs - 1)];
  return listed.join(", ") + (padding > 0 ? ` + ${padding} of padding` : "");
}
