"""Recipes for convolutions and pools, and for slices and pads along split dimensions."""

import math
from functools import partial

import numpy as np

from end_to_end.random_graphs.dims import (
    MAX_ELEMENTS,
    Dim,
    fixed_dims,
    replaced,
    require,
    size_of,
    union,
    without,
)
from end_to_end.random_graphs.graph import Graph
from end_to_end.random_graphs.recipes.movement import fill_for, pick_any_type
from end_to_end.random_graphs.statements import cpp
from end_to_end.random_graphs.twin import windows as twin
from end_to_end.random_graphs.twin.tensor import moved
from end_to_end.random_graphs.twin.windows import Window

HALOS = ["a halo", "halos with corners", "a halo wider than a slice", "drift", "padded slices"]


def images(g: Graph, least_others=0):
    """Floats, and the dimensions to slide along. Often those are new, and as split as can be."""
    rank = g.choose([1, 1, 2, 2, 2, 3])
    if g.chance(0.4):
        x = g.pick(min_rank=rank + least_others)
        require(len(fixed_dims(x.dims)) >= rank + least_others)
        return x, g.shuffled(fixed_dims(x.dims))[:rank]
    axes, space = list(g.shuffled(g.mesh.axes)), []
    for _ in range(rank):
        own = tuple(axes.pop() for _ in range(min(g.choose([0, 1, 1, 1, 1, 2]), len(axes))))
        is_padded = bool(own) and g.chance(0.3)
        size = g.mesh.ways(own) * g.choose([1, 2, 2, 4, 6] if own else [3, 6, 8]) + is_padded
        space.append(g.mesh.new_dim(size, own, is_padded))
    others = [g.mesh.new_dim(g.choose([1, 2, 4, 6, 16]), g.subset(axes[:1], 0.5))][:least_others]
    require(all(dim.size % g.mesh.ways(dim.axes) == 0 for dim in others))
    return g.shaped(g.random_dims(rank + least_others + g.choose([0, 1, 1]), space + others)), space


def redrawn(draw):
    """Few draws give a size that the mesh divides."""
    for _ in range(30):
        if (found := draw()) is not None:
            return found
    return require(False)


def fits(g: Graph, dim: Dim, size: int) -> bool:
    return size >= 1 and (dim.may_be_padded or size % g.mesh.ways(dim.axes) == 0)


def draw_filter_window(g: Graph, dim: Dim, transposed: bool, is_symmetric: bool):
    """Also gives the padding after it, and the output_padding."""

    def draw():
        size, stride = g.choose([1, 2, 3, 3, 3, 4, 5]), g.choose([1, 1, 1, 2, 2, 3])
        dilation = g.choose([1, 1, 1, 2, 3])
        span = (size - 1) * dilation + 1
        before = g.choose([span // 2, span // 2, 0, span - 1, g.rng.randrange(4)])
        after = before if is_symmetric or g.chance(0.6) else g.rng.randrange(span)
        extra = g.rng.randrange(max(stride, dilation)) if transposed else 0
        written = (dim.size + before + after - span) // stride + 1
        if transposed:
            written = (dim.size - 1) * stride + span + extra - before - after
        if not fits(g, dim, written):
            return None
        ends = (dim._replace(size=written), dim)[:: 1 if transposed else -1]
        taps = Dim(f"{dim.name}_tap", size)
        return Window(*ends, taps, stride, dilation, before), after, extra

    return redrawn(draw)


def halo_traits(g: Graph, op: str, windows) -> list[str]:
    split = [(w, g.mesh.ways(w.input.axes)) for w in windows if g.mesh.ways(w.input.axes) > 1]
    reaching = [w for w, _ in split if w.padding > 0]
    traits = [
        reaching,
        len(reaching) > 1,
        any(w.padding > w.input.size / ways and ways > 2 for w, ways in split),
        any(w.output.size * w.stride != w.input.size for w, _ in split),
        any(w.input.size % ways or w.output.size % ways for w, ways in split),
    ]
    return [op, *(f"{op} with {name}" for name, has in zip(HALOS, traits, strict=True) if has)]


def require_small(dims, windows):
    written = math.prod(max(w.input.size, w.output.size) / w.input.size for w in windows)
    require(size_of(dims) * written * size_of(w.taps for w in windows) <= 10 * MAX_ELEMENTS)


def designated(**options) -> str:
    return "{" + ", ".join(f".{name} = {cpp(value)}" for name, value in options.items()) + "}"


def sliding(windows) -> dict:
    return {name: [getattr(w, name) for w in windows] for name in ("stride", "padding", "dilation")}


def convolution(op, g):
    transposed = op == "conv_transpose"
    x, space = images(g, g.choose([0, 1, 1, 1]))
    windows, after, extra = zip(
        *(draw_filter_window(g, dim, transposed, False) for dim in space), strict=True
    )
    shared = g.subset(fixed_dims(without(x.dims, space)), 0.8)
    groups = g.subset(shared, 0.3)
    own = [g.dim_beside(x.dims, may_have_rows=False)] if g.chance(0.8) else []
    axes = g.mesh.axes_dividing(windows[0].taps.size)
    if g.chance(0.6) and g.can_meet([Dim("", 1, axes), *own]):
        taps = g.mesh.new_dim(windows[0].taps.size, axes)
        windows = (windows[0]._replace(taps=taps), *windows[1:])
    taps = tuple(w.taps for w in windows)
    factors = union(x.dims, own, taps)
    require(all(g.can_meet((a, b)) for a in factors for b in factors if a != b))
    require_small(union(x.dims, own), windows)
    dims = (*g.shuffled([*shared, *own]), *taps)
    weights = g.call("broadcast", g.fresh(dims), dims)
    options = sliding(windows)
    dilation = options.pop("dilation")
    options |= {"padding_after": list(after), "dilation": dilation, "output_padding": list(extra)}
    features = halo_traits(g, op, windows)
    features += [f"{op} with groups"] * bool(groups)
    features += [f"{op} with split taps"] * (g.mesh.ways(taps[0].axes) > 1)
    y = g.add(
        features,
        f"{op}({x}, {weights}, {cpp(tuple(space))}, {designated(**options, groups=groups)})",
        [x, weights],
        lambda run: twin.convolve(*run.resolve([x, weights]), windows, groups, transposed),
    )
    g.tamed(y)


def layer(op, g):
    """The filter is stored as PyTorch's is, so the twin spreads it over all pairs of channels."""
    transposed, name = op == "conv_transpose", g.new_name(op)
    x, space = images(g, 1)
    windows, _, extra = zip(
        *(draw_filter_window(g, dim, transposed, True) for dim in space), strict=True
    )
    source = g.choose(fixed_dims(without(x.dims, space)))
    out = source if g.chance(0.5) else g.dim_beside(x.dims, may_have_rows=False)
    shared = math.gcd(source.size, out.size)
    count = g.choose([1, shared, g.choose(n for n in range(1, shared + 1) if shared % n == 0)])
    require(count == 1 or not (source.may_be_padded or out.may_be_padded))
    require_small((*x.dims, out), windows)
    taps, inner = tuple(w.taps for w in windows), Dim("inner", source.size)
    first, second = (inner, out) if transposed else (out, inner)
    stored = first, Dim("share", second.size // count)
    read = g.new_weights(f"{name}.weight", [(dim,) for dim in (*stored, *taps)], 0.3)
    bias = g.new_weights(f"{name}.bias", [(out,)]) if g.chance(0.6) else None

    def spread(at):
        full = np.full([dim.size for dim in (first, second, *taps)], -1)
        for row in range(first.size):
            start = row // (first.size // count) * stored[1].size
            full[row, start : start + stored[1].size] = at.array[row]
        return full

    def compute(run):
        given = run.tensors[x]
        given = moved(given, replaced(given.dims, source, inner), lambda at: at.array)
        weights = moved(read(run), (first, second, *taps), spread)
        y = twin.convolve(given, weights, windows, (), transposed)
        return y + bias(run) if bias else y

    options = designated(
        **sliding(windows), output_padding=list(extra), groups=count, bias=bool(bias)
    )
    size = cpp([dim.size for dim in taps])
    y = g.add(
        [f"{op} layer", *halo_traits(g, op, windows), *[f"{op} layer with groups"] * (count > 1)],
        f'{op}(m, "{name}", {x}, {source}, {out}, {cpp(tuple(space))}, {size}, {options})',
        [x],
        compute,
    )
    g.tamed(y)


def pool(op, g):
    x, space = images(g)
    ceil_mode, counts_padding = g.chance(0.3), g.chance(0.5)

    def draw(dim):
        size, stride = g.choose([1, 2, 2, 3, 3, 5]), g.choose([1, 1, 2, 2, 3])
        dilation = g.choose([1, 1, 2]) if op == "max_pool" else 1
        padding = g.choose([0, size // 2, g.rng.randint(0, size // 2)])
        room = (dim.size + 2 * padding - (size - 1) * dilation - 1) / stride
        steps = math.ceil(room) if ceil_mode else math.floor(room)
        steps -= ceil_mode and steps * stride >= dim.size + padding
        taps = Dim(f"{dim.name}_tap", size)
        window = Window(dim, dim._replace(size=steps + 1), taps, stride, dilation, padding)
        return window if fits(g, dim, steps + 1) else None

    windows = [redrawn(partial(draw, dim)) for dim in space]
    require_small(x.dims, windows)
    require(all((twin.met(w, False) >= 0).any(-1).all() for w in windows))
    options = designated(**sliding(windows), ceil_mode=ceil_mode, count_include_pad=counts_padding)
    extra = [counts_padding] if op == "avg_pool" else []
    g.add(
        halo_traits(g, op, windows),
        f"{op}({x}, {cpp(tuple(space))}, {cpp([w.taps.size for w in windows])}, {options})",
        [x],
        lambda run: getattr(twin, op)(run.tensors[x], windows, *extra),
    )


def move_along_split(op, g):
    x = pick_any_type(g) if g.chance(0.5) else images(g)[0]
    dim = g.choose(d for d in fixed_dims(x.dims) if d.size > 1 and (d.axes or d.may_be_padded))
    if op == "slice":
        size = g.choose(size for size in range(2, dim.size + 1) if fits(g, dim, size))
        arguments = g.rng.randint(0, dim.size - size), size
    else:
        added = g.choose(added for added in range(1, 13) if fits(g, dim, dim.size + added))
        before = g.rng.randint(0, added)
        arguments = before, added - before, fill_for(g, x)
    g.call(op, x, dim, *arguments, meet=False)
    g.statements[-1].features.add(f"{op} along a split dimension")


RECIPES = [
    *[partial(recipe, op) for recipe in (convolution, layer) for op in ("conv", "conv_transpose")],
    partial(convolution, "conv"),
    *[partial(pool, op) for op in ("max_pool", "avg_pool")],
    *[partial(move_along_split, op) for op in ("slice", "pad")],
]
