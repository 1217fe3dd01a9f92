"""The recipe for attention, with any of its options."""

import math

import numpy as np

from end_to_end.random_graphs.dims import MAX_ELEMENTS, can_meet, expand, sizes, union
from end_to_end.random_graphs.elementwise import infix
from end_to_end.random_graphs.evaluation import Value, require
from end_to_end.random_graphs.graph import Graph

# Larger scores would magnify the rounding of q and k.
LARGEST_SCORE = 20


def attend(scores, visible, v):
    """`scores` and `visible` end in queries and keys, and `v` in keys and its depth."""
    weights = np.exp(scores) * visible
    total = weights.sum(-1, keepdims=True)
    return (weights / np.where(total == 0, 1, total)) @ v


def random_mask(g: Graph, batch, queries, keys) -> Value:
    mask = g.fresh(g.shuffled([keys, *g.subset([*batch, queries])]), "boolean")
    if g.chance(0.5):
        mask = infix(g, "&&", mask, g.fresh([queries], "boolean"), np.logical_and)
    return mask


def attention(g):
    queries, keys, depth, *batch = g.random_dims(g.rng.randint(3, 5))
    rows, cells = (*batch, queries), (*batch, queries, keys)
    v_depth = depth if g.chance(0.6) else g.dim_beside((*cells, depth)[-4:])
    factors = union(cells, [depth, v_depth])
    require(all(can_meet((a, b)) for a in factors for b in factors if a != b))
    require(math.prod(sizes(cells)) <= MAX_ELEMENTS)
    k_batch, v_batch = g.subset(batch, 0.7), g.subset(batch, 0.7)
    q = g.shaped((*rows, depth))
    k = g.shaped((*k_batch, keys, depth))
    v = g.shaped((*v_batch, keys, v_depth))
    causal = g.chance(0.5)
    mask = random_mask(g, batch, queries, keys) if g.chance(0.5) else None
    bias = g.shaped(g.subset(cells, 0.7)) if g.chance(0.5) else None
    scale = round(0.6 / math.sqrt(depth.size), 3) if g.chance(0.4) else None
    dropout = "rate" if g.has_dropout and g.chance(0.7) else None

    def visible(run):
        seen = np.tri(queries.size, keys.size, dtype=bool) | (not causal)
        return seen & expand(run[mask], mask.dims, cells) if mask else seen

    def compute(run):
        scores = expand(run[q], q.dims, (*rows, depth)) @ expand(
            run[k], k.dims, (*batch, depth, keys)
        )
        scores = scores * (scale or 1 / math.sqrt(depth.size))
        if bias:
            scores = scores + expand(run[bias], bias.dims, cells)
        require(not run.vetting or np.abs(scores).max() < LARGEST_SCORE)
        return attend(scores, visible(run), expand(run[v], v.dims, (*batch, keys, v_depth)))

    options = {
        "causal": causal and "true",
        "mask": mask,
        "bias": bias,
        "dropout": dropout,
        "scale": scale,
    }
    traits = options | {
        "a hidden row": not visible(g.current).any(-1).all(),
        "grouped keys": len(k_batch) < len(batch),
        "another value depth": v_depth != depth,
        "split queries": g.mesh.ways(queries.axes) > 1,
        "split keys": g.mesh.ways(keys.axes) > 1,
        "split depth": g.mesh.ways(depth.axes) > 1,
        "padded keys": keys.size % g.mesh.ways(keys.axes),
    }
    given = ", ".join(f".{name} = {value}" for name, value in options.items() if value)
    g.add(
        "attention",
        f"attention({q}, {k}, {v}, {queries}, {keys}, {depth}, {{{given}}})",
        [x for x in (q, k, v, mask, bias) if x],
        (*rows, v_depth),
        compute,
        features=[f"attention with {name}" for name, present in traits.items() if present],
    )
