"""The recipe for a stack of layers."""

import contextlib
import textwrap
from dataclasses import dataclass
from functools import partial

from end_to_end.random_graphs.dims import (
    Dim,
    declarable_dims,
    fixed_dims,
    require,
    row_dims,
    without,
)
from end_to_end.random_graphs.graph import Graph
from end_to_end.random_graphs.recipes.elementwise import as_float, constant_of, infix, negated
from end_to_end.random_graphs.recipes.reductions import reduce
from end_to_end.random_graphs.recipes.rows import unflattened
from end_to_end.random_graphs.statements import Run, Statement, Value, cpp
from end_to_end.random_graphs.twin import ops
from end_to_end.random_graphs.twin.tensor import Tensor


@dataclass
class Carry:
    initial: Value
    # Whether only metrics and predictions read it.
    is_reported: bool = False
    # What a layer takes and what it gives.
    inside: Value | None = None
    result: Value | None = None


def is_like(x: Value, y: Value) -> bool:
    return x.dtype == y.dtype and set(x.dims) == set(y.dims)


def draw_initial(g: Graph, earlier: list[Carry], features: set[str]) -> Carry:
    dims = earlier[0].initial.dims
    some = g.subset(declarable_dims(dims), g.choose([0.5, 1, 1]))
    some = fixed_dims(some) if g.chance(0.4) else some
    is_reported = g.chance(0.3)
    sources = {
        "a tensor": lambda: g.shaped(g.choose([dims, some])),
        "any value": lambda: g.pick(g.choose(["f32", "f32", "i32", "boolean"]), min_rank=0),
        "a parameter": lambda: g.parameter(fixed_dims(some)),
        "a constant": lambda: constant_of(g, some, g.choose(["f32", "f32", "f32", "i32"])),
        "one value twice": lambda: g.choose(c.initial for c in earlier if not c.is_reported),
    }
    if is_reported and g.reported and g.chance(0.5):
        return Carry(g.choose(g.reported), is_reported)
    source = g.choose(sources)
    features.add(f"stack that starts from {source}")
    return Carry(sources[source](), is_reported)


def absorb(g: Graph, target: Value, x: Value) -> Value:
    """Adds to `target`, or multiplies it by, what `x` has along its dimensions."""
    x = as_float(g, x)
    if without(x.dims, target.dims + fixed_dims(x.dims)):
        x = unflattened(g, x)
    if extra := without(x.dims, target.dims):
        require(g.reducible(extra) == extra)
        x = reduce(g, "mean", x, extra)
    return g.tamed(infix(g, g.choose("+*"), x, target))


def computed(g: Graph, carried: Value, sources) -> Value:
    total = carried
    for x in sources:
        total = g.attempt(lambda g, total=total, x=x: absorb(g, total, x)) or total
    gain = g.parameter(g.subset(fixed_dims(total.dims), 0.8)) if g.chance(0.6) else 0.7
    return g.call(g.choose(["sin", "tanh"]), g.times(total, gain))


def advanced(g: Graph, x: Value) -> Value:
    if x.dtype == "boolean":
        return negated(g, x)
    return infix(g, "+", x, 1) if x.dtype == "i32" else g.times(x, 0.9)


def draw_result(g: Graph, carry: Carry, peers: list[Carry], outside, features: set[str]) -> Value:
    """What the next layer takes in place of `carry`. It may read `peers`."""
    x = carry.inside
    fates = {
        "a value unchanged": lambda: x,
        "a value that reads only itself": lambda: advanced(g, x),
    }
    candidates = {
        "a value swapped": [peer.inside for peer in peers if peer is not carry],
        "a value repeated": [peer.result for peer in peers if peer.result],
        "a captured tensor returned": outside,
    }
    for fate, values in candidates.items():
        if alike := [y for y in values if is_like(x, y)]:
            fates[fate] = lambda alike=alike: g.choose(alike)
    if x.dims == declarable_dims(x.dims):
        fates["a constant returned"] = lambda: constant_of(g, x.dims, x.dtype)
    if x.dtype == "f32" and x.dims == fixed_dims(x.dims):
        fates["a parameter returned"] = lambda: g.parameter(g.shuffled(x.dims))
    if x.dtype == "f32" and g.chance(0.7 if carry.is_reported else 0.25):
        return computed(g, x, g.unused(g.visible[len(outside) :]) or [peers[0].result])
    # Few values can be a parameter, so those that can often are.
    prefers_parameter = "a parameter returned" in fates and g.chance(0.35)
    fate = "a parameter returned" if prefers_parameter else g.choose(fates)
    features.add(f"stack with {fate}")
    return fates[fate]()


def fill_block(g: Graph, carries: list[Carry], recipes, report_recipes, features: set[str]):
    outside = list(g.visible)
    trained = [carry for carry in carries if not carry.is_reported]
    g.visible += [carry.inside for carry in reversed(trained)]
    if g.layers and g.chance(0.3):
        index = g.add(["layer_index"], "m.layer_index()", [], lambda run: Tensor((), run.layer))
        infix(g, "-", as_float(g, index), 0.5)
    for recipe in recipes:
        g.attempt(recipe)

    first, *others = trained
    sources = [x for x in g.unused(g.visible[len(outside) :]) if x is not first.inside]
    first.result = computed(g, first.inside, g.subset(sources, 0.9))
    for carry in others:
        carry.result = draw_result(g, carry, trained, outside, features)
    if others and is_like(first.inside, others[0].inside) and g.chance(0.3):
        features.add("stack with a value swapped")
        first.result, others[0].result = others[0].result, first.result
    for carry in carries:
        if carry.is_reported:
            features.add("stack with a value that is only reported")
            for recipe in report_recipes:
                g.attempt(recipe)
            carry.result = draw_result(g, carry, carries, outside, features)


def run_turns(run: Run, dim: Dim, order, carries: list[Carry], execute) -> list[Tensor]:
    """`execute` takes a position of `dim`, and runs the block there."""

    def joined(old: Tensor, new: Tensor) -> Tensor:
        return Tensor(old.dims, old.array, [(old, None), (new, None)])

    tensors = [run.tensors[carry.initial] for carry in carries]
    order = list(order) * (len(carries) + 1 if run.at_any_depth else 1)
    with contextlib.closing(run.loop(dim.size, order)) as positions:
        for position in positions:
            run.tensors.update(zip((carry.inside for carry in carries), tensors, strict=True))
            execute(position)
            results = [ops.broadcast(run.tensors[c.result], c.inside.dims) for c in carries]
            tensors = list(map(joined, tensors, results)) if run.at_any_depth else results
    return tensors


def run_layers(run: Run, layers: Dim, carries: list[Carry], block) -> list[Tensor]:
    def execute(layer):
        run.layer = layer
        run.execute(block)

    try:
        return run_turns(run, layers, range(layers.size), carries, execute)
    finally:
        run.layer = 0


def draw_carries(g: Graph, features: set[str]) -> list[Carry]:
    with_rows = g.existing("f32", lambda dims: g.mesh.batch in dims or row_dims(dims))
    carries = [Carry(with_rows if with_rows and g.chance(0.8) else g.pick())]
    for _ in range(g.choose([0, 1, 1, 1, 2, 2, 3])):
        carries.append(draw_initial(g, carries, features))
    for carry in carries:
        carry.inside = g.new_value(g.first_step.tensors[carry.initial])
    return carries


def stack(is_pipelined: bool, recipes, report_recipes, g):
    features = {"stack", "pipelined stack" if is_pipelined else "stack that is not pipelined"}
    alike = [
        d for d in g.inner_dims if d.name.startswith("layers") and bool(d.axes) == is_pipelined
    ]
    layers = g.choose(alike) if alike and g.chance(0.3) else g.mesh.new_layers(is_pipelined)
    g.inner_dims.append(layers)
    if g.is_in_scan:
        features.add("stack in a scan")
    carries = draw_carries(g, features)

    start, outside = len(g.statements), set(g.visible)
    with g.scope(g.visible, layers=layers):
        fill_block(g, carries, recipes, report_recipes, features)
    block = g.statements[start:]
    del g.statements[start:]
    carries = list(g.shuffled(carries))
    read = [x for statement in block for x in statement.operands]
    if outside.intersection(read):
        features.add("stack with a captured tensor")
    results = g.add_results(
        features.union(*(statement.features for statement in block)),
        partial(print_stack, layers, carries, block),
        [*read, *(x for carry in carries for x in (carry.initial, carry.result))],
        lambda run: run_layers(run, layers, carries, block),
    )
    for carry, x in zip(carries, results, strict=True):
        if carry.is_reported:
            g.visible.remove(x)
            g.reported.append(x)
    return results


def unpacked(values, vector: str) -> str:
    return " ".join(f"Tensor {x} = {vector}[{i}];" for i, x in enumerate(values))


def print_stack(layers: Dim, carries: list[Carry], block: list[Statement], results) -> str:
    vector = f"stack_{results[0]}"
    initial = cpp([carry.initial for carry in carries])
    body = [
        unpacked([carry.inside for carry in carries], "carried"),
        *(statement.cpp for statement in block),
        f"return Tensors{cpp([carry.result for carry in carries])};",
    ]
    lines = [
        f"Tensors {vector} = m.stack({layers}, Tensors{initial}, [&](Tensors carried) {{",
        textwrap.indent("\n".join(body), "  "),
        "});",
        unpacked(results, vector),
    ]
    return "\n".join(lines)
