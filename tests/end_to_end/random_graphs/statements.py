"""The statements of a model, and one run of them by the twin."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from end_to_end.random_graphs.dims import Dim, Dims
from end_to_end.random_graphs.twin.tensor import Tensor


@dataclass(eq=False)
class Value:
    name: str
    dims: Dims
    dtype: str

    def __str__(self):
        return self.name


@dataclass
class Statement:
    cpp: str
    operands: list[Value]
    results: list[Value]
    execute: Callable[["Run"], None]
    # The ops and options that it exercises.
    features: set[str]


@dataclass
class Run:
    weights: dict[str, np.ndarray]
    # Which of the data's rows it reads.
    rows: slice
    # None in an evaluation.
    step: int | None
    # Lets gradients flow as if each stack had any number of layers, and keeps no true values.
    at_any_depth: bool = False
    layer: int = 0
    # Numbers the turns of the open loops, of which there are `turns`, for their random numbers.
    turn: int = 0
    turns: int = 1
    # The next value of each state that it has assigned.
    assigned: dict[str, np.ndarray] = field(default_factory=dict)
    tensors: dict[Value, Tensor] = field(default_factory=dict)
    parameters: dict[str, Tensor] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    predictions: dict[str, np.ndarray] = field(default_factory=dict)

    def execute(self, statements: list[Statement]) -> "Run":
        for statement in statements:
            statement.execute(self)
        return self

    def loop(self, size: int, positions) -> Iterator[int]:
        """Gives `positions`, each in its own turn."""
        turn, turns = self.turn, self.turns
        try:
            for position in positions:
                self.turn, self.turns = turn + turns * position, turns * size
                yield position
        finally:
            self.turn, self.turns = turn, turns

    def resolve(self, argument):
        if isinstance(argument, list):
            return [self.resolve(item) for item in argument]
        return self.tensors[argument] if isinstance(argument, Value) else argument


def values_in(arguments) -> list[Value]:
    flat = [x for item in arguments for x in (item if isinstance(item, list) else [item])]
    return [x for x in flat if isinstance(x, Value)]


def cpp(argument) -> str:
    """A tuple is a shape, a list is a vector, and None stands for all dimensions."""
    if isinstance(argument, bool):
        return str(argument).lower()
    if isinstance(argument, list):
        return "{" + ", ".join(map(cpp, argument)) + "}"
    if isinstance(argument, tuple) and not isinstance(argument, Dim):
        return "Shape" + cpp(list(argument))
    return "Over{}" if argument is None else str(argument)
