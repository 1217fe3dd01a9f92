"""A whole random model: its source, data, weights, flags and loss."""

import math
import random
import textwrap
from functools import partial

import numpy as np

from end_to_end.random_graphs import elementwise, movement, reductions
from end_to_end.random_graphs.attention import attention
from end_to_end.random_graphs.dims import LONG, union
from end_to_end.random_graphs.evaluation import Evaluation, Value
from end_to_end.random_graphs.graph import Graph
from end_to_end.random_graphs.stack import stack


def draw_recipes(g: Graph, count: int, turn: int) -> list:
    """Elementwise ops take turns, because chance would leave out some of so many."""
    stride = 2 * len(elementwise.RECIPES) // count
    recipes = [
        *elementwise.RECIPES[turn % stride :: stride],
        *g.rng.sample(reductions.RECIPES, count // 4),
        *g.rng.sample(movement.RECIPES, count // 4),
        *g.subset([attention] * (1 + count // 16), 0.7),
        elementwise.dropout,
    ]
    return list(g.shuffled(recipes))


class RandomModel:
    def __init__(self, seed: int):
        g = self.graph = Graph(seed)
        g.attempt(lambda g: g.input(g.random_dims(3, [g.mesh.batch])))
        recipes = draw_recipes(g, 40, turn=seed)
        for _ in range(g.choose([1, 1, 2])):
            block = draw_recipes(g, 8, turn=g.rng.randrange(100))
            recipes.insert(g.rng.randrange(len(recipes)), partial(stack, block))
        if long_dims := [dim for dim in g.mesh.dims if dim.size > LONG]:
            recipes.insert(10, lambda g: g.fresh(g.random_dims(2, [g.choose(long_dims)])))
        for recipe in recipes:
            g.attempt(recipe)

        g.current.vetting = False
        # Each probe's gradient is the value that it multiplies.
        self.probes: dict[str, Value] = {}
        self.terms: list[Value] = []
        outside = [x for statement in g.inputs + g.statements for x in statement.results]
        for x in union(g.unused(outside), g.subset(g.visible, 0.05)):
            self.add_probe(x)

        self.statements = g.inputs + g.statements
        self.dims = union(*(x.dims for x in g.values))
        self.flags = g.mesh.flags(self.dims)
        self.strategies = self.draw_strategies(random.Random(seed))

    def draw_strategies(self, rng: random.Random) -> list[str]:
        """Flags that follow the layout's. These models couple their examples: no microbatches."""
        flags = ["--zero", str(rng.randrange(4))]
        flags += ["--recompute", rng.choice(["none", "selective", "full"])]
        sizes = [layers.size for layers in self.graph.stacks if layers.size > 1]
        if not sizes or rng.random() < 0.3:
            return flags
        size = rng.choice(sizes)
        stages = 3 if size == 3 else 2
        staged = [layers for layers in self.graph.stacks if layers.size % stages == 0]
        _, mesh, _, rules, *_ = self.flags
        rules = ",".join(filter(None, [rules, *(f"{layers.name}:stage" for layers in staged)]))
        interleave = 2 if all(layers.size == 4 for layers in staged) else 1
        flags += ["--mesh", f"{mesh},stage:{stages}", "--layout", rules]
        return [*flags, "--interleave", str(interleave)]

    def add_probe(self, x: Value):
        g = self.graph
        if x.dtype != "f32":
            x = elementwise.cast(g, x, "f32")
        # With the value's signs, the terms of the loss cannot cancel.
        array = g.current[x]
        initial = np.copysign(g.numbers.uniform(0.2, 1.8, array.shape), array)
        # A large term would drown the others, and the finite differences.
        probe = g.parameter(x.dims, initial / max(math.sqrt(array.size), np.linalg.norm(array)))
        self.probes[next(reversed(g.weights))] = x
        term = elementwise.infix(g, "*", x, probe)
        self.terms.append(reductions.reduce(g, "sum", term, term.dims) if term.dims else term)

    def source(self) -> str:
        lines = [
            *(f'const Dim {dim}{{"{dim.name}", {dim.size}}};' for dim in self.dims),
            '[[maybe_unused]] const double rate = m.setting("dropout", 0);',
            *(statement.cpp for statement in self.statements),
            f"m.minimize({' + '.join(map(str, self.terms))});",
        ]
        return textwrap.indent("\n".join(lines), "  ")

    def evaluate(self, weights, held=None) -> Evaluation:
        return Evaluation(weights, held=held).execute(self.statements)

    def loss(self, evaluation: Evaluation) -> float:
        return float(sum(evaluation[term] for term in self.terms))

    def features(self) -> set[str]:
        mesh = self.graph.mesh
        traits = {
            f"mesh of rank {len(mesh.axes)}": True,
            "mesh dimension of size 1": 1 in mesh.axes.values(),
            "dimension on two axes": any(len(dim.axes) > 1 for dim in self.dims),
            "long dimension": any(dim.size > LONG for dim in self.dims),
            "padding": "--pad" in self.flags,
            "pipeline": "--interleave" in self.strategies,
        }
        found = {name for name, present in traits.items() if present}
        return found.union(*(statement.features for statement in self.statements))
