"""The recipe for a scan. What it carries is drawn as for a stack."""

import textwrap
from dataclasses import dataclass

from end_to_end.random_graphs.dims import Dim, declarable_dims, fixed_dims, require, size_of, union
from end_to_end.random_graphs.graph import Graph
from end_to_end.random_graphs.recipes.elementwise import infix
from end_to_end.random_graphs.recipes.stack import (
    Carry,
    draw_carries,
    fill_block,
    run_turns,
    unpacked,
)
from end_to_end.random_graphs.statements import Run, Statement, Value, cpp
from end_to_end.random_graphs.twin import ops
from end_to_end.random_graphs.twin.tensor import Tensor


@dataclass
class Scan:
    time: Dim
    is_reverse: bool
    carries: list[Carry]
    inputs: list[Value]
    slices: list[Value]
    block: list[Statement]
    outputs: list[Value]

    def run(self, run: Run) -> list[Tensor]:
        time, parts = self.time, {}

        def execute(position):
            for whole, own in zip(self.inputs, self.slices, strict=True):
                run.tensors[own] = ops.slice_at(run.tensors[whole], time, position)
            run.execute(self.block)
            parts[position] = run.resolve(self.outputs)

        order = range(time.size)[:: -1 if self.is_reverse else 1]
        carried = run_turns(run, time, order, self.carries, execute)
        one = time._replace(size=1)
        return carried + [
            ops.broadcast(
                ops.concat(
                    [ops.broadcast(parts[t][i], (one, *x.dims)) for t in sorted(parts)], time
                ),
                (time, *x.dims),
            )
            for i, x in enumerate(self.outputs)
        ]

    def print(self, results: list[Value]) -> str:
        name, count = f"scan_{results[0]}", len(self.carries)
        initial, last = ([getattr(c, part) for c in self.carries] for part in ("initial", "result"))
        body = [
            unpacked([carry.inside for carry in self.carries], "carried"),
            unpacked(self.slices, "slices"),
            *(statement.cpp for statement in self.block),
            f"return Scanned{{Tensors{cpp(last)}, Tensors{cpp(self.outputs)}}};",
        ]
        arguments = f"{self.time}, Tensors{cpp(initial)}, Tensors{cpp(self.inputs)}"
        lines = [
            f"Scanned {name} = m.scan({arguments}, [&](Tensors carried, Tensors slices) {{",
            textwrap.indent("\n".join(body), "  "),
            f"}}, Direction::{'reverse' if self.is_reverse else 'forward'});",
            unpacked(results[:count], f"{name}.carried"),
            unpacked(results[count:], f"{name}.outputs"),
        ]
        return "\n".join(lines)


def draw_input(g: Graph, time: Dim, like: Value) -> Value:
    if g.chance(0.15):
        return g.call("iota", time)
    dims = g.shuffled((time, *g.subset(declarable_dims(like.dims), 0.85)))
    return g.fresh(dims, "i32") if g.chance(0.15) else g.shaped(dims)


def multiply(g: Graph, x: Value) -> Value:
    """By a matrix that all positions share."""
    summed = g.choose(fixed_dims(x.dims))
    out = g.dim_beside(x.dims, may_have_rows=False)
    weight = g.parameter(g.shuffled([summed, out]), summed.size**-0.5)
    return g.tamed(g.call("contract", x, weight, (summed,)))


def scan(recipes, g: Graph):
    time, is_reverse = g.mesh.new_dim(g.choose([1, 2, 3, 3, 5]), ()), g.chance(0.3)
    g.inner_dims.append(time)
    carries = draw_carries(g, set())
    for carry in carries:
        # Such values would have to be told from the others in an outer loop too.
        require(carry.initial not in g.reported)
        carry.is_reported = False
    require(all(time.size * size_of(c.initial.dims) < 20_000 for c in carries))
    inputs = [draw_input(g, time, carries[0].initial) for _ in range(g.choose([0, 1, 1, 2]))]
    slices = [g.new_value(ops.slice_at(g.first_step.tensors[x], time, 0)) for x in inputs]
    traits = {
        "scan": True,
        "reverse scan": is_reverse,
        "scan in a stack": g.layers,
        "scan in a scan": g.is_in_scan,
    }

    start, dropouts = len(g.statements), len(g.dropouts)
    outside = [x for x in g.visible if time not in x.dims]
    with g.scope(outside, is_in_scan=True, reported=[]):

        def take_slices(g):
            g.visible += slices

        def multiply_one(trait, options):
            def recipe(g):
                x = multiply(g, g.choose(x for x in options if x.dtype == "f32"))
                if g.chance(0.5):
                    infix(g, "+", x, g.parameter(g.subset(fixed_dims(x.dims))))
                traits[trait] = True

            return recipe

        products = [
            multiply_one("scan with a product of its input", slices),
            multiply_one("scan with a recurrent product", [c.inside for c in carries]),
        ]
        fill_block(g, carries, [take_slices, *g.subset(products), *recipes], [], set())
        options = union(g.visible[len(outside) :], outside[-1:])
        options = [x for x in options if g.can_meet((time, *x.dims))]
        outputs = list(g.shuffled(options)[: g.choose([0, 1, 1, 2])])
    traits["scan with dropout"] = len(g.dropouts) > dropouts
    block = g.statements[start:]
    del g.statements[start:]

    loop = Scan(time, is_reverse, list(g.shuffled(carries)), inputs, slices, block, outputs)
    features = {name for name, present in traits.items() if present}
    read = [x for statement in block for x in statement.operands]
    g.add_results(
        features.union(*(statement.features for statement in block)),
        loop.print,
        [*read, *inputs, *outputs, *(x for c in carries for x in (c.initial, c.result))],
        loop.run,
    )
