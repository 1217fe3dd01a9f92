"""Named dimensions, and which of them may meet."""

import math
from typing import NamedTuple

MAX_ELEMENTS = 40_000
MAX_RANK = 5


class UnsuitableError(Exception):
    """The layout forbids this op, or rounding could change its result."""


def require(condition):
    if not condition:
        raise UnsuitableError


class Dim(NamedTuple):
    name: str
    size: int  # in a training step
    axes: tuple[str, ...] = ()
    # Padding spreads to the names that a dimension is renamed to, even if they divide.
    may_be_padded: bool = False
    # Its entries for each row of the batch, if its size follows the number of rows.
    per_row: int = 0
    # What it was renamed or flattened from, if it has rows and is not the batch.
    parts: tuple["Dim", ...] = ()
    # outer_batch and batch, if to the twin it is one dimension and to meshc those two.
    halves: tuple["Dim", ...] = ()

    def __str__(self):
        return ", ".join(map(str, self.halves)) or f"{self.name}_{self.size}"


Dims = tuple[Dim, ...]


def size_of(dims) -> int:
    return math.prod(dim.size for dim in dims)


def union(*shapes) -> Dims:
    return tuple(dict.fromkeys(dim for shape in shapes for dim in shape))


def without(dims, removed) -> Dims:
    return tuple(dim for dim in dims if dim not in removed)


def replaced(dims, old: Dim, new: Dim) -> Dims:
    return tuple(new if dim == old else dim for dim in dims)


def row_dims(dims) -> Dims:
    return tuple(dim for dim in dims if dim.per_row)


def fixed_dims(dims) -> Dims:
    return tuple(dim for dim in dims if not dim.per_row)


def declarable_dims(dims) -> Dims:
    """Without the batch's other names, which have rows only in what is computed from the batch."""
    return tuple(dim for dim in dims if not dim.parts)


def can_meet(dims) -> bool:
    """Whether a layout lets one op have all of these dimensions."""
    axes = [axis for dim in dims for axis in dim.axes]
    return (
        len({dim.name for dim in dims}) == len(dims) <= MAX_RANK
        and len(set(axes)) == len(axes)
        and size_of(dims) <= MAX_ELEMENTS
    )
