"""A whole random model: its source, flags, data and weights, and what it must give."""

import functools
import random
import textwrap
from functools import partial

from end_to_end.random_graphs.dims import UnsuitableError, require, union
from end_to_end.random_graphs.expectation import Job
from end_to_end.random_graphs.graph import Graph
from end_to_end.random_graphs.mesh import LONG, Mesh
from end_to_end.random_graphs.recipes import (
    elementwise,
    layers,
    movement,
    outputs,
    reductions,
    rows,
    sampling,
    state,
    windows,
)
from end_to_end.random_graphs.recipes.attention import attention
from end_to_end.random_graphs.recipes.custom_gradient import custom_gradient
from end_to_end.random_graphs.recipes.scan import scan
from end_to_end.random_graphs.recipes.stack import stack
from end_to_end.random_graphs.twin.optimizers import OPTIMIZERS
from end_to_end.random_graphs.twin.tensor import Arithmetic, computing

# The usual share of each family among a model's recipes.
FAMILIES = [
    (elementwise.RECIPES, 8),
    (reductions.RECIPES, 4),
    (movement.RECIPES, 4),
    (layers.RECIPES, 2),
    ([*state.RECIPES, custom_gradient], 2),
    (windows.RECIPES, 3),
    ([attention], 1),
    (sampling.RECIPES, 1),
]
PREAMBLE = """\
#include <meshc/conv_layers.h>
#include <meshc/layers.h>
#include <meshc/metrics.h>
#include <meshc/recommenders.h>
#include <meshc/rotary.h>
using namespace meshc;
using Tensors = std::vector<Tensor>;
"""


def draw_recipes(g: Graph, count: int) -> list:
    families = g.rng.choices(*zip(*FAMILIES, strict=True), k=count)
    return [g.choose(family) for family in families]


def report_recipes(g: Graph) -> list:
    return [*g.subset(draw_recipes(g, 1), 0.3), *g.subset([elementwise.root], 0.4)]


def draw_stack(g: Graph, is_pipelined: bool, may_nest=True):
    block = draw_recipes(g, g.choose([0, 0, 1, 1, 2, 3])) + list(
        g.subset(rows.recipes_for(g.mesh.rows), 0.1)
    )
    if may_nest and g.chance(0.15):
        block.append(draw_scan(g, may_nest=False))
    return partial(stack, is_pipelined, block, report_recipes(g))


def draw_scan(g: Graph, may_nest=True):
    block = draw_recipes(g, g.choose([0, 1, 1, 2]))
    block += g.subset([partial(layers.projection, "dense"), elementwise.dropout], 0.3)
    if may_nest and g.chance(0.3):
        is_stack = g.chance(0.5)
        block.append(draw_stack(g, False, False) if is_stack else draw_scan(g, may_nest=False))
    return partial(scan, block)


def draw_body(g: Graph):
    mesh = g.mesh
    require(g.attempt(lambda g: g.input(g.random_dims(g.rng.randint(2, 3), [mesh.batch]))))
    # Small models build faster, and show a fault more plainly.
    recipes = draw_recipes(g, g.choose([1, 1, 2, 2, 2, 3, 3, 4, 5, 14]))
    recipes += g.subset(rows.recipes_for(mesh.rows), 0.25)
    pipelined = [True] * (mesh.stages > 1)
    for _ in range(g.choose([0, 1, 1, 1, 2] if not pipelined else [0, 0, 1, 1, 2])):
        pipelined.append(mesh.stages > 1 and g.chance(0.5))
    recipes += [draw_stack(g, is_pipelined) for is_pipelined in pipelined]
    if g.chance(0.25):
        recipes.append(draw_scan(g))
    if long_dims := [dim for dim in mesh.dims if dim.size > LONG]:
        g.attempt(lambda g: g.fresh(g.random_dims(2, [g.choose(long_dims)])))
    if g.chance(0.7):
        g.attempt(partial(layers.projection, "linear") if g.chance(0.3) else elementwise.gain)
    for recipe in g.shuffled(recipes):
        g.attempt(recipe)


def draw_loss(g: Graph):
    """Reads most of what nothing else does. The rest is left for metrics, or unread."""
    visible = list(g.visible)
    terms = []
    for x in union(g.subset(g.unused(visible), 0.85), g.subset(visible, 0.02)):
        with g.scope(visible):
            terms.append(g.attempt(partial(outputs.loss_term, x)))
    terms = [term for term in terms if term]
    require(terms)
    with g.scope([]):
        return functools.reduce(partial(elementwise.infix, g, "+"), terms)


def draw_reports(g: Graph):
    g.is_reporting = True
    g.visible += g.reported
    for recipe in report_recipes(g):
        g.attempt(recipe)
    if g.chance(0.08):
        g.attempt(draw_stack(g, g.mesh.stages > 1 and g.chance(0.5)))
    visible = union(g.visible, g.reported)
    for x in union(g.subset(g.unused(visible), 0.8)[:2], g.subset([g.choose(visible)], 0.5)):
        with g.scope(visible):
            g.attempt(partial(outputs.output, x))


class RandomModel:
    def __init__(self, seed: int):
        self.seed = seed
        self.redraws = 0
        rng = random.Random(seed)
        mesh, optimizer = Mesh(rng), rng.choice(["sgd", "adamw", *OPTIMIZERS])
        while not self.try_to_draw(mesh, optimizer):
            self.redraws += 1
            # Some meshes leave little room, and some optimizers magnify any rounding.
            if self.redraws % 4 == 0:
                mesh, optimizer = Mesh(rng), rng.choice(list(OPTIMIZERS))

    def try_to_draw(self, mesh: Mesh, optimizer: str) -> bool:
        g = self.graph = Graph(mesh)
        try:
            with computing(mesh.batch.size, Arithmetic()):
                draw_body(g)
                loss = draw_loss(g)
                self.job = Job(g, g.inputs + g.statements, loss, optimizer)
                draw_reports(g)
            self.dims = union([mesh.batch], *(x.dims for x in g.values), g.inner_dims)
            require(mesh.stages == 1 or any("stage" in dim.axes for dim in self.dims))
            self.expected = self.job.vetted_results()
            self.trainable = self.job.trainable()
        except UnsuitableError:
            return False
        self.flags = [*mesh.flags(self.dims), "--optimizer", optimizer]
        return True

    def body(self) -> str:
        g, batch = self.graph, self.graph.mesh.batch
        examples = batch.halves or [batch]
        count = " * ".join(f"{dim}.size" for dim in examples)

        def declaration(dim):
            size = f"{count} * {dim.per_row}" if dim.per_row else dim.size
            return f'const Dim {dim}{{"{dim.name}", {size}}};'

        lines = [
            *(f'const Dim {dim} = m.dim("{dim.name}", {dim.size});' for dim in examples),
            *map(declaration, self.dims[1:]),
            *(statement.cpp for statement in g.inputs + g.statements),
            f"m.minimize({self.job.loss});",
        ]
        return textwrap.indent("\n".join(lines), "  ")

    def source(self) -> str:
        return f"{PREAMBLE}MESHC_MODEL(random_model, Model& m) {{\n{self.body()}\n}}\n"

    def features(self) -> set[str]:
        g = self.graph
        found = g.mesh.features(self.dims).union(*(s.features for s in g.inputs + g.statements))
        traits = {
            self.job.optimizer: True,
            "several stacks": sum("stack" in s.features for s in g.statements) > 1,
            "stacks in and beside a pipeline": {"pipelined stack", "stack that is not pipelined"}
            <= found,
            "parameter without a gradient": g.weights.keys()
            - g.state_names
            - self.expected.gradients.keys(),
        }
        return found | {name for name, present in traits.items() if present}


def shared_source(models: list[RandomModel]) -> str:
    """One file, of which `--set seed=N` chooses a model."""
    functions = [f"void model_{x.seed}(Model& m) {{\n{x.body()}\n}}\n" for x in models]
    calls = [f"  if (seed == {x.seed}) model_{x.seed}(m);\n" for x in models]
    main = 'MESHC_MODEL(random_models, Model& m) {\n  const int64_t seed = m.integer("seed", 0);\n'
    return "".join([PREAMBLE, *functions, main, *calls, "}\n"])
