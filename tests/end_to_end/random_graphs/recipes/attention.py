"""The recipe for attention, with any of its options."""

import math
from functools import partial

import numpy as np

from end_to_end.random_graphs.dims import MAX_ELEMENTS, fixed_dims, require, size_of, union, without
from end_to_end.random_graphs.graph import Graph
from end_to_end.random_graphs.recipes.elementwise import DROPOUT_RATE, in_order, infix, next_dropout
from end_to_end.random_graphs.statements import Value, cpp
from end_to_end.random_graphs.twin import ops


def random_mask(g: Graph, batch, queries, keys) -> Value:
    mask = g.fresh(g.shuffled([keys, *g.subset([*batch, queries])]), "boolean")
    return infix(g, "&&", mask, g.fresh([queries], "boolean")) if g.chance(0.5) else mask


def sequence_and_its_keys(g: Graph):
    """A split dimension, and another name for it that is whole, as in context parallelism."""
    queries = g.choose(d for d in fixed_dims(g.mesh.dims) if g.mesh.ways(d.axes) > 1)
    keys = g.mesh.new_dim(queries.size, (), queries.may_be_padded)
    return queries, keys, *without(g.random_dims(g.rng.randint(2, 4), [queries]), [queries])


def attention(g):
    of_itself = g.chance(0.5)
    queries, keys, depth, *batch = (
        sequence_and_its_keys(g) if of_itself else g.random_dims(g.rng.randint(3, 5))
    )
    rows, cells = (*batch, queries), (*batch, queries, keys)
    v_depth = depth if g.chance(0.6) else g.dim_beside((*cells, depth)[-4:])
    require(not (keys.per_row or depth.per_row or v_depth.per_row) and v_depth not in cells)
    require(not queries.halves)
    factors = union(cells, [depth, v_depth])
    require(all(g.can_meet((a, b)) for a in factors for b in factors if a != b))
    require(size_of(cells) * max(depth.size, v_depth.size) <= 2 * MAX_ELEMENTS)
    k_batch, v_batch = g.subset(batch, 0.7), g.subset(batch, 0.7)
    q = g.shaped((*rows, depth))
    k, v = (
        g.call("rename", g.shaped((*dims, queries)), queries, keys, meet=False)
        if of_itself
        else g.shaped((*dims, keys))
        for dims in [(*k_batch, depth), (*v_batch, v_depth)]
    )
    causal = g.chance(0.5) and not queries.per_row
    mask = random_mask(g, batch, queries, keys) if g.chance(0.5) else None
    slides = keys.size == queries.size and not queries.per_row and g.chance(0.5)
    window = g.fresh(g.subset(rows), "i32") if slides else None
    lookahead = g.fresh(g.subset(rows), "i32") if slides and not causal and g.chance(0.7) else None
    # Only a window that is known to be short travels as a halo.
    is_short = slides and of_itself and (causal or lookahead) and g.chance(0.6)
    if is_short:
        longest = g.rng.randint(1, max(queries.size // 4, 1))
        window = g.call("minimum", window, longest + 1)
        lookahead = lookahead and g.call("minimum", lookahead, longest - 1)
    bias = g.shaped(g.subset(cells, 0.7)) if g.chance(0.15 if of_itself else 0.5) else None
    scale = round(0.6 / math.sqrt(depth.size), 3) if g.chance(0.4) else None
    drop = next_dropout(g) if g.chance(0.35) else None
    q = in_order(g, q) if drop else q

    def compute(run):
        hiding = causal, mask, window, lookahead
        arguments = map(run.resolve, (q, k, v, queries, keys, depth, *hiding, bias, scale))
        return ops.attention(*arguments, partial(drop, run) if drop else lambda x: x)

    ways = g.mesh.ways(queries.axes)
    dropout = drop and DROPOUT_RATE
    options = {"causal": causal, "mask": mask, "bias": bias, "dropout": dropout, "scale": scale}
    options |= {"window": window, "lookahead": lookahead}
    traits = options | {
        "a hidden row": mask and not np.all(np.any(g.array(mask), mask.dims.index(keys))),
        "grouped keys": without(batch, k_batch),
        "another value depth": v_depth != depth,
        "split queries": ways > 1,
        "a ring": of_itself and not bias and not causal,
        "a mirrored ring": of_itself and not bias and causal and queries.size >= 2 * ways,
        "a halo": is_short and not bias and queries.size >= max(2 * ways, 4),
        "split keys": g.mesh.ways(keys.axes) > 1,
        "split depth": g.mesh.ways(depth.axes) > 1,
        "padded keys": keys.size % g.mesh.ways(keys.axes),
    }
    given = ", ".join(f".{name} = {cpp(value)}" for name, value in options.items() if value)
    g.add(
        ["attention", *(f"attention with {name}" for name, present in traits.items() if present)],
        f"attention({q}, {k}, {v}, {queries}, {keys}, {depth}, {{{given}}})",
        [x for x in (q, k, v, mask, window, lookahead, bias) if x],
        compute,
    )
