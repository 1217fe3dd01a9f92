"""Recipes for the ops that index, rename and move entries."""

import dataclasses
import math
from functools import partial

import numpy as np

from end_to_end.random_graphs.dims import (
    Dim,
    can_meet,
    cpp_shape,
    expand,
    replaced,
    sizes,
    union,
    without,
)
from end_to_end.random_graphs.elementwise import infix
from end_to_end.random_graphs.evaluation import Value, require
from end_to_end.random_graphs.graph import Graph


def pick_any_type(g: Graph, min_rank=1) -> Value:
    return g.pick(g.choose(["f32"] * 6 + ["i32", "boolean"]), min_rank)


def whole_dim(g: Graph, x: Value) -> Dim:
    return g.choose(dim for dim in x.dims if not dim.axes and not dim.may_be_padded)


def fill_for(g: Graph, x: Value):
    return g.choose([0, {"f32": -1.5, "i32": -2, "boolean": 1}[x.dtype]])


def ids_for(g: Graph, dim: Dim, beside) -> Value:
    """Ids along `dim`, some of which may lie outside it."""
    found = g.existing("i32", lambda dims: dim not in dims and can_meet(union(beside, dims)))
    if found and g.chance(0.4):
        return found
    own = [g.dim_beside(beside)] if g.chance(0.7) else []
    ids = g.input(g.shuffled([*g.subset(without(beside, [dim]), 0.4), *own]), dim)
    moved = infix(g, "+", ids, g.choose([0, 0, -1, 2]))
    # Large integers would not suit other recipes.
    del g.visible[-2:]
    return moved


def gather(g):
    table = pick_any_type(g)
    dim = g.choose(table.dims)
    ids = ids_for(g, dim, table.dims)
    dims = union(ids.dims, without(table.dims, [dim]))
    require(can_meet((*dims, dim)))

    def compute(run):
        hits = expand(run[ids], ids.dims, dims)[..., None] == np.arange(dim.size)
        return (expand(run[table], table.dims, (*dims, dim)) * hits).sum(-1)

    g.add("gather", f"gather({table}, {ids}, {dim})", [table, ids], dims, compute, table.dtype)


def one_hot(g):
    dim = g.dim_beside(())
    ids = ids_for(g, dim, [dim])
    g.add(
        "one_hot",
        f"one_hot({ids}, {dim})",
        [ids],
        (*ids.dims, dim),
        lambda run: run[ids][..., None] == np.arange(dim.size),
    )


def rename(g):
    x = pick_any_type(g)
    old = g.choose(x.dims)
    alike = [d for d in g.mesh.dims if (d.size, d.may_be_padded) == (old.size, old.may_be_padded)]
    new = g.choose(without(alike, [old]) or [g.mesh.new_dim(old.size)])
    cpp = f"rename({x}, {old}, {new})"
    g.add("rename", cpp, [x], replaced(x.dims, old, new), lambda run: run[x], x.dtype)


def broadcast_to(g: Graph, x: Value, dims) -> Value:
    cpp = f"broadcast({x}, {cpp_shape(dims)})"
    return g.add("broadcast", cpp, [x], dims, lambda run: expand(run[x], x.dims, dims), x.dtype)


def broadcast(g):
    x = pick_any_type(g, min_rank=0)
    broadcast_to(g, x, g.random_dims(len(x.dims) + g.rng.randint(0, 1), x.dims))


def reshape(g):
    """Merges neighbouring dimensions and divides them anew."""
    x = pick_any_type(g)
    # Only broadcast promises an order of dimensions.
    x = broadcast_to(g, x, g.shuffled(x.dims))
    begin = g.rng.randrange(len(x.dims))
    end = g.rng.randint(begin + 1, len(x.dims))
    require(not any(dim.may_be_padded for dim in x.dims[begin:end]))
    count = math.prod(sizes(x.dims[begin:end]))
    first = g.choose(size for size in range(1, count + 1) if count % size == 0)
    parts = [count] if end - begin > 1 and g.chance(0.5) else [first, count // first]
    dims = (*x.dims[:begin], *map(g.mesh.new_dim, parts), *x.dims[end:])
    cpp = f"reshape({x}, {cpp_shape(dims)})"
    g.add("reshape", cpp, [x], dims, lambda run: run[x].reshape(sizes(dims)), x.dtype)


def resized(g: Graph, op, cpp, operands, dim: Dim, size: int, compute) -> Value:
    x = operands[0]
    dims = replaced(x.dims, dim, dataclasses.replace(dim, size=size))
    return g.add(op, cpp, operands, dims, compute, x.dtype)


def window(g: Graph, x: Value, dim: Dim) -> Value:
    start = g.rng.randrange(dim.size)
    size = g.rng.randint(1, dim.size - start)
    return resized(
        g,
        "slice",
        f"slice({x}, {dim}, {start}, {size})",
        [x],
        dim,
        size,
        lambda run: run[x].take(range(start, start + size), x.dims.index(dim)),
    )


def slice_window(g):
    x = pick_any_type(g)
    window(g, x, whole_dim(g, x))


def slice_at(g):
    x = pick_any_type(g)
    dim = whole_dim(g, x)
    index = g.rng.randrange(dim.size)
    g.add(
        "slice_at",
        f"slice_at({x}, {dim}, {index})",
        [x],
        without(x.dims, [dim]),
        lambda run: run[x].take(index, x.dims.index(dim)),
        x.dtype,
    )


def concat(g):
    x = g.pick()
    dim = whole_dim(g, x)
    parts = g.shuffled([x, *(window(g, g.shaped(x.dims), dim) for _ in range(g.rng.randint(1, 2)))])
    own = {part: next(d for d in part.dims if d.name == dim.name) for part in parts}
    rest = without(x.dims, [dim])
    joined = dataclasses.replace(dim, size=sum(sizes(own.values())))
    g.add(
        "concat",
        f"concat({{{', '.join(map(str, parts))}}}, {dim})",
        parts,
        (joined, *rest),
        lambda run: np.concatenate([expand(run[p], p.dims, (own[p], *rest)) for p in parts]),
    )


def pad(g):
    x = pick_any_type(g)
    dim = whole_dim(g, x)
    before, after, fill = g.rng.randint(0, 3), g.rng.randint(0, 18), fill_for(g, x)
    widths = [(before, after) if other == dim else (0, 0) for other in x.dims]
    resized(
        g,
        "pad",
        f"pad({x}, {dim}, {before}, {after}, {fill})",
        [x],
        dim,
        before + dim.size + after,
        lambda run: np.pad(run[x], widths, constant_values=fill),
    )


def displace(name, g):
    x = pick_any_type(g)
    dim = g.choose(x.dims)
    require(name == "shift" or not dim.may_be_padded)
    offset = g.choose([-1, 1, g.rng.randint(-dim.size - 1, dim.size + 1)])
    fill = fill_for(g, x)
    sources = np.arange(dim.size) - offset
    inside = expand((name == "roll") | (sources >= 0) & (sources < dim.size), (dim,), x.dims)
    g.add(
        name,
        f"shift({x}, {dim}, {offset}, {fill})"
        if name == "shift"
        else f"roll({x}, {dim}, {offset})",
        [x],
        x.dims,
        lambda run: np.where(inside, run[x].take(sources % dim.size, x.dims.index(dim)), fill),
        x.dtype,
    )


RECIPES = [
    *[rename] * 4,
    *[gather, reshape, partial(displace, "shift")] * 2,
    partial(displace, "roll"),
    broadcast,
    concat,
    one_hot,
    pad,
    slice_at,
    slice_window,
]
