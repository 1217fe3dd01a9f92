"""The statements of a model, and their evaluation in float64."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from end_to_end.random_graphs.dims import Dims, sizes

TYPES = {"f32": np.float64, "i32": np.int64, "boolean": np.bool_}
# f32 may land on the other side of a jump or a corner that is nearer than this.
CLEARANCE = 3e-5
LARGEST_VALUE = 1e4
# How far rounding may move a value, as a share of its largest entry or of 1.
LARGEST_DRIFT = 1e-6


class UnsuitableError(Exception):
    """The layout forbids this op, or rounding could change its result."""


def require(condition):
    if not condition:
        raise UnsuitableError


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
    execute: Callable[["Evaluation"], None]
    # The ops and options that it exercises.
    features: set[str]


class Evaluation:
    def __init__(self, weights, *, vetting=False, held=None):
        self.weights = weights
        self.vetting = vetting
        # What each stop_gradient gave. Finite differences reuse those of the unperturbed model.
        self.held = {} if held is None else held
        self.arrays: dict[Value, np.ndarray] = {}
        self.layer = 0

    def __getitem__(self, value: Value) -> np.ndarray:
        return self.arrays[value]

    def __setitem__(self, value: Value, array):
        array = np.asarray(array, TYPES[value.dtype])
        assert array.shape == sizes(value.dims)
        if self.vetting:
            require(np.all(np.abs(array) < LARGEST_VALUE))
        self.arrays[value] = array

    def execute(self, statements: list[Statement]) -> "Evaluation":
        for statement in statements:
            statement.execute(self)
        return self

    def avoid_jump(self, distance):
        if self.vetting:
            require(np.all(np.abs(distance) > CLEARANCE))

    def avoid_corner(self, distance):
        """Exact ties are copies of one number, so either side gives the same gradient."""
        if self.vetting:
            self.avoid_jump(np.asarray(distance)[distance != 0])

    def hold(self, value: Value) -> np.ndarray:
        return self.held.setdefault((value, self.layer), self[value])


class RoundedEvaluation(Evaluation):
    """Rounds every result to f32, to find the graphs that magnify rounding."""

    def __setitem__(self, value: Value, array):
        super().__setitem__(value, np.float32(array) if value.dtype == "f32" else array)

    def require_stable(self, statements: list[Statement], exact: Evaluation):
        self.execute(statements)
        for x in (x for statement in statements for x in statement.results if x.dtype == "f32"):
            drift = np.abs(self[x] - exact[x]).max()
            require(drift <= LARGEST_DRIFT * max(np.abs(exact[x]).max(), 1))
