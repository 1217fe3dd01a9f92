"""Recipes for the ops that index, rename and move entries."""

from functools import partial

from end_to_end.random_graphs.dims import (
    Dim,
    declarable_dims,
    fixed_dims,
    require,
    row_dims,
    size_of,
    union,
    without,
)
from end_to_end.random_graphs.graph import Graph
from end_to_end.random_graphs.recipes.elementwise import in_order, infix
from end_to_end.random_graphs.statements import Value


def pick_any_type(g: Graph, min_rank=1) -> Value:
    return g.pick(g.choose(["f32"] * 6 + ["i32", "boolean"]), min_rank)


def whole_dim(g: Graph, x: Value) -> Dim:
    return g.choose(dim for dim in fixed_dims(x.dims) if not dim.axes and not dim.may_be_padded)


def fill_for(g: Graph, x: Value):
    return g.choose([0, {"f32": -1.5, "i32": -2, "boolean": 1}[x.dtype]])


def ids_for(g: Graph, dim: Dim, beside) -> Value:
    """Ids along `dim`, some of which may lie outside it."""
    found = g.existing("i32", lambda dims: dim not in dims and g.can_meet(union(beside, dims)))
    if found and g.chance(0.5):
        return found
    own = [g.dim_beside(beside)] if g.chance(0.7) else []
    matched = g.subset(declarable_dims(without(beside, [dim])), 0.4)
    moved = infix(g, "+", g.input(g.shuffled([*matched, *own]), dim), g.choose([0, 0, -1, 2]))
    # Large integers would not suit other recipes.
    del g.visible[-2:]
    return moved


def gather(g):
    table = pick_any_type(g) if g.chance(0.7) else g.fresh(fixed_dims(g.random_dims(2)))
    dim = g.choose(fixed_dims(table.dims))
    g.call("gather", table, ids_for(g, dim, table.dims), dim)


def contract_routed(g):
    """One product, or two with the same ids, between which the rows stay on their devices."""
    x = g.pick()
    summed = g.subset(fixed_dims(x.dims))
    experts = g.dim_beside(x.dims, may_have_rows=False)
    wide = g.dim_beside((*x.dims, experts), may_have_rows=False)
    rows, matrix = without(x.dims, summed), (experts, wide, *summed)
    require(experts not in x.dims and wide not in (*x.dims, experts) and rows and summed)
    moved = infix(g, "+", g.input(g.shuffled(rows), experts), g.choose([0, 0, -1]))
    del g.visible[-2:]
    ids = g.call("broadcast", moved, rows)
    y = g.call("contract_routed", x, g.fresh(g.shuffled(matrix)), ids, experts, summed)
    if g.chance(0.6):
        y = g.call("tanh", y)
        g.call("contract_routed", y, g.fresh(g.shuffled(matrix)), ids, experts, (wide,))


def one_hot(g):
    dim = g.dim_beside((), may_have_rows=False)
    g.call("one_hot", ids_for(g, dim, [dim]), dim)


def rename(g):
    x = pick_any_type(g)
    old = g.choose(fixed_dims(x.dims))
    alike = [
        dim
        for dim in fixed_dims(g.mesh.dims)
        if (dim.size, dim.may_be_padded) == (old.size, old.may_be_padded)
    ]
    new = g.choose(without(alike, [old]) or [g.mesh.new_dim(old.size, None, old.may_be_padded)])
    require(new not in x.dims)
    g.call("rename", x, old, new, meet=False)


def broadcast(g):
    x = pick_any_type(g, min_rank=0)
    g.call("broadcast", x, g.random_dims(len(x.dims) + g.rng.randint(0, 1), x.dims))


def reshape(g):
    """Merges neighbouring dimensions and divides them anew."""
    x = in_order(g, pick_any_type(g))
    begin = g.rng.randrange(len(x.dims))
    end = g.rng.randint(begin + 1, len(x.dims))
    merged = x.dims[begin:end]
    require(not row_dims(merged) and not any(dim.may_be_padded for dim in merged))
    count = size_of(merged)
    first = g.choose(size for size in range(1, count + 1) if count % size == 0)
    parts = [count] if len(merged) > 1 and g.chance(0.5) else [first, count // first]
    dims = (*x.dims[:begin], *map(g.mesh.new_dim, parts), *x.dims[end:])
    g.call("reshape", x, dims, meet=False)


def window(g: Graph, x: Value, dim: Dim) -> Value:
    start = g.rng.randrange(dim.size)
    return g.call("slice", x, dim, start, g.rng.randint(1, dim.size - start), meet=False)


def slice_window(g):
    x = pick_any_type(g)
    window(g, x, whole_dim(g, x))


def slice_at(g):
    x = pick_any_type(g)
    dim = whole_dim(g, x)
    g.call("slice_at", x, dim, g.rng.randrange(dim.size))


def concat(g):
    x = g.pick()
    dim = whole_dim(g, x)
    others = [window(g, g.shaped(x.dims), dim) for _ in range(g.rng.randint(1, 2))]
    g.call("concat", list(g.shuffled([x, *others])), dim, meet=False)


def pad(g):
    x = pick_any_type(g)
    widths = g.rng.randint(0, 3), g.rng.randint(0, 18)
    g.call("pad", x, whole_dim(g, x), *widths, fill_for(g, x), meet=False)


def displace(name, g):
    x = pick_any_type(g)
    dim = g.choose(fixed_dims(x.dims))
    require(name == "shift" or not dim.may_be_padded)
    offset = g.choose([-1, 1, g.rng.randint(-dim.size - 1, dim.size + 1)])
    g.call(name, x, dim, offset, *([fill_for(g, x)] if name == "shift" else []))


RECIPES = [
    *[rename] * 3,
    *[gather, reshape, partial(displace, "shift")] * 2,
    partial(displace, "roll"),
    broadcast,
    concat,
    *[contract_routed] * 2,
    one_hot,
    pad,
    slice_at,
    slice_window,
]
