"""The recipe for a stack of layers."""

import textwrap

import numpy as np

from end_to_end.random_graphs.dims import Dim, expand, without
from end_to_end.random_graphs.elementwise import call, cast, infix
from end_to_end.random_graphs.evaluation import Statement, Value
from end_to_end.random_graphs.graph import Graph
from end_to_end.random_graphs.reductions import reduce


def absorb(g: Graph, target: Value, x: Value) -> Value:
    """Adds to `target` what `x` has along its dimensions."""
    if x.dtype != "f32":
        x = cast(g, x, "f32")
    if extra := without(x.dims, target.dims):
        x = reduce(g, "mean", x, extra)
    return infix(g, "+", x, target)


def fill_block(g: Graph, carried: list[Value], recipes, features: set[str]) -> list[Value]:
    """The first two of `carried` are floats of one shape. Gives what the next layer takes."""
    first_own = len(g.values)
    if g.chance(0.6):
        index = g.add("layer_index", "m.layer_index()", [], (), lambda run: run.layer, "i32")
        g.tamed(infix(g, "*", carried[0], infix(g, "-", cast(g, index, "f32"), 0.5)))
    for recipe in recipes:
        g.attempt(recipe)

    total = carried[0]
    for x in g.unused(g.values[first_own:]):
        total = absorb(g, total, x)
    results = [call(g, "sin", np.sin, infix(g, "*", total, 0.5)), *carried[1:]]
    if len(carried) > 1:
        fate = g.choose(["swapped", "swapped", "unchanged", "repeated"])
        features.add(f"stack with a value {fate}")
        if fate == "swapped":
            results[:2] = carried[1], results[0] if g.chance(0.5) else carried[0]
        if fate == "repeated":
            results[1] = results[0]
    if len(carried) > 2:
        last = carried[2]
        results[2] = absorb(g, last, total) if last.dtype == "f32" else infix(g, "+", last, 1)
    return results


def stack(recipes, g):
    layers = Dim(f"layers{next(g.counter)}", g.choose([1, 2, 3, 3, 4]))
    first = g.pick()
    initial = [first]
    if g.chance(0.75):
        initial.append(g.shaped(first.dims))
        if g.chance(0.6):
            initial.append(g.pick(g.choose(["f32", "i32"]), min_rank=0))

    outer_statements, outer_visible = len(g.statements), len(g.visible)
    carried = [g.new_value(x.dims, x.dtype) for x in initial]
    for inside, outside in zip(carried, initial, strict=True):
        g.current[inside] = g.current[outside]
    outside = set(g.visible)
    g.visible += reversed(carried)
    features = {"stack"}
    g.layers = layers
    try:
        results = fill_block(g, carried, recipes, features)
    finally:
        g.layers = None
    block = g.statements[outer_statements:]
    del g.statements[outer_statements:], g.visible[outer_visible:]
    final = [g.new_value(x.dims, x.dtype) for x in initial]

    def execute(run):
        arrays = [run[x] for x in initial]
        try:
            for run.layer in range(layers.size):
                for x, array in zip(carried, arrays, strict=True):
                    run[x] = array
                run.execute(block)
                arrays = [
                    expand(run[y], y.dims, x.dims) for x, y in zip(carried, results, strict=True)
                ]
        finally:
            run.layer = 0
        for x, array in zip(final, arrays, strict=True):
            run[x] = array

    execute(g.current)
    used = [x for statement in block for x in statement.operands]
    if outside.intersection(used):
        features.add("stack with a captured tensor")
    features = features.union(*(statement.features for statement in block))
    cpp = print_stack(layers, initial, carried, block, results, final)
    g.statements.append(Statement(cpp, initial + used, final, execute, features))
    g.visible += final
    g.stacks.append(layers)


def print_stack(layers: Dim, initial, carried, block, results, final) -> str:
    def listed(values):
        return f"std::vector<Tensor>{{{', '.join(map(str, values))}}}"

    def unpacked(values, vector):
        return [f"Tensor {x} = {vector}[{i}];" for i, x in enumerate(values)]

    body = [*unpacked(carried, "carried"), *(s.cpp for s in block), f"return {listed(results)};"]
    return "\n".join(
        [
            f'auto {layers.name} = m.stack(Dim{{"{layers.name}", {layers.size}}}, '
            f"{listed(initial)}, [&](std::vector<Tensor> carried) {{",
            textwrap.indent("\n".join(body), "  "),
            "});",
            *unpacked(final, layers.name),
        ]
    )
