"""Recipes for the layers of layers.h and experts.h."""

import textwrap
from functools import partial

from end_to_end.random_graphs.dims import (
    Dim,
    can_meet,
    fixed_dims,
    replaced,
    require,
    size_of,
    without,
)
from end_to_end.random_graphs.graph import Graph
from end_to_end.random_graphs.statements import cpp
from end_to_end.random_graphs.twin import layers, ops

EPSILON = 0.01


def projection(op, g):
    x, name = g.pick(), g.new_name(op)
    summed = g.subset(fixed_dims(x.dims), 0.3) or (g.choose(fixed_dims(x.dims)),)
    out = (g.dim_beside(x.dims, may_have_rows=False),)
    if g.chance(0.2):
        out += (g.dim_beside(x.dims + out, may_have_rows=False),)
    axes = [summed, out] if op == "linear" else [out, summed]
    parameters = [g.new_weights(f"{name}.weight", axes, size_of(summed) ** -0.5)]
    if op != "project":
        parameters.append(g.new_weights(f"{name}.bias", [out]))
    y = g.add(
        [op],
        f'{op}(m, "{name}", {x}, {cpp(summed)}, {cpp(out)}, zeros())',
        [x],
        lambda run: layers.linear(run.tensors[x], summed, *(read(run) for read in parameters)),
    )
    g.tamed(y)


def norm(op, g):
    x, name = g.pick(), g.new_name(op)
    features = g.choose(fixed_dims(x.dims))
    parts = ["weight", "bias"] if op == "layer_norm" else ["weight"]
    parameters = [g.new_weights(f"{name}.{part}", [(features,)]) for part in parts]

    def compute(run):
        own = [read(run) for read in parameters]
        return getattr(layers, op)(run.tensors[x], features, EPSILON, *own)

    g.tamed(g.add([op], f'{op}(m, "{name}", {x}, {features}, {EPSILON})', [x], compute))


def activate(g):
    name = g.choose(layers.ACTIVATIONS)
    g.apply("activate", f'activate("{name}", {{}})', layers.ACTIVATIONS[name], g.pick())


def rotate(g):
    x = g.pick()
    depth = g.choose(
        dim for dim in fixed_dims(x.dims) if dim.size % 2 == 0 and not dim.may_be_padded
    )
    cosine, sine = g.parameter((depth,)), g.parameter((depth,))
    g.tamed(g.apply("rotate", "rotate({}, {{{}, {}}}, {})", layers.rotate, x, cosine, sine, depth))


def next_labels(g):
    labels = g.pick()
    length = g.choose(dim for dim in fixed_dims(labels.dims) if not dim.may_be_padded)
    following = partial(ops.shift, offset=-1, fill=layers.NO_LABEL)
    g.tamed(g.apply("next_labels", "next_labels(m, {}, {{}}, {})", following, labels, length))


def tokens_ahead(g):
    positions = g.pick("i32")
    length = g.choose(dim for dim in fixed_dims(positions.dims) if not dim.may_be_padded)
    g.tamed(g.apply("tokens_ahead", "tokens_ahead({}, {})", layers.tokens_ahead, positions, length))


def positions_where(g):
    condition = g.pick("boolean")
    dim = g.choose(fixed_dims(condition.dims))
    slots = g.dim_beside(condition.dims, may_have_rows=False)
    template = "positions_where({}, {}, {})"
    g.tamed(g.apply("positions_where", template, layers.positions_where, condition, dim, slots))


def relative_position_bias(g):
    buckets = g.mesh.new_dim(g.choose([4, 6, 8, 12]))
    dims = (buckets,)
    for _ in range(g.rng.randint(2, 3)):
        dims += (g.dim_beside(dims, may_have_rows=False),)
    _, queries, keys, *heads = dims
    g.apply(
        "relative_position_bias",
        "relative_position_bias({}, {}, {}, {}, {}, {})",
        layers.relative_position_bias,
        *(g.shaped((buckets, *heads)), buckets, g.choose([7, 13, 23]), queries, keys),
        g.chance(0.5),
    )


def expert_layer(g: Graph, x: str, experts: Dim, summed: Dim, out: Dim):
    """Gives its C++, and a function of a Run and a tensor."""
    name = g.new_name("expert")
    weight = g.new_weights(f"{name}.weight", [(experts,), (summed,), (out,)], summed.size**-0.5)
    bias = g.new_weights(f"{name}.bias", [(experts, out)])
    return (
        f'expert_linear(m, "{name}", {x}, {experts}, {summed}, {out}, zeros())',
        lambda run, x: layers.linear(x, [summed], weight(run), bias(run)),
    )


def mixture_of_experts(g):
    x, mesh = g.pick(min_rank=2), g.mesh
    require(len(fixed_dims(x.dims)) > 1)
    tokens, features, *_ = g.shuffled(fixed_dims(x.dims))
    groups = without(x.dims, [tokens, features])
    require(tokens.size <= 16 and features.name != "batch")
    require(all(dim == mesh.batch for dim in groups if dim.name == "batch"))
    require(not any(dim.halves for dim in groups))
    experts, hidden = mesh.new_dim(g.choose([2, 3, 4])), mesh.new_dim(g.choose([2, 3, 4]))
    routed = (*replaced(groups, mesh.batch, mesh.expert_batch), experts, features, hidden)
    require(can_meet(routed) and size_of(x.dims) < 2000)
    g.inner_dims += routed
    name, top_k, factor = g.new_name("router"), g.choose([1, 2]), g.choose([0.5, 1, 1.25, 4])
    router = g.new_weights(f"{name}.weight", [(features,), (experts,)], features.size**-0.5)
    up_cpp, up = expert_layer(g, "routed", experts, features, hidden)
    down_cpp, down = expert_layer(g, "wide", experts, hidden, features)
    text = f"""\
        mixture_of_experts(m, "{name}", {x}, {tokens}, {features}, {experts},
            {{{top_k}, {factor}}}, zeros(), [&](Tensor routed) {{
          Tensor wide = tanh({up_cpp});
          return {down_cpp};
        }})"""

    def compute(run):
        return layers.mixture_of_experts(
            *(run.tensors[x], tokens, features, experts, top_k, factor, router(run)),
            lambda x: down(run, ops.tanh(up(run, x))),
        )

    g.add_pair(["mixture_of_experts", "expert_linear"], textwrap.dedent(text), [x], compute)


RECIPES = [
    *(partial(projection, op) for op in ("linear", "project", "dense")),
    *(partial(norm, op) for op in ("rms_norm", "layer_norm")),
    activate,
    mixture_of_experts,
    next_labels,
    positions_where,
    tokens_ahead,
    rotate,
    relative_position_bias,
]
