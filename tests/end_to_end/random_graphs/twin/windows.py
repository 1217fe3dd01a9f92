"""Convolutions and pools, from the windows written out."""

from typing import NamedTuple

import numpy as np

from end_to_end.random_graphs.dims import Dim, replaced, union, without
from end_to_end.random_graphs.twin import ops
from end_to_end.random_graphs.twin.tensor import Tensor, avoid_corner, moved, sizes, sum_to


class Window(NamedTuple):
    """Tap t at the output's position o meets the input at o * stride + t * dilation - padding."""

    input: Dim
    output: Dim
    taps: Dim
    stride: int
    dilation: int
    padding: int


def met(window: Window, transposed: bool) -> np.ndarray:
    """For each position that is written and each tap, the one that is read, or -1."""
    reach = np.arange(window.taps.size) * window.dilation - window.padding
    if not transposed:
        read = np.arange(window.output.size)[:, None] * window.stride + reach
        return np.where((read >= 0) & (read < window.input.size), read, -1)
    read, rest = np.divmod(np.arange(window.input.size)[:, None] - reach, window.stride)
    return np.where((rest == 0) & (read >= 0) & (read < window.output.size), read, -1)


def patches(x: Tensor, windows, transposed=False, fill=0.0) -> Tensor:
    """`x` at each position that is written, with the taps as its last dimensions."""
    for window in windows:
        read, written = (window.output, window.input) if transposed else window[:2]
        axis, positions = x.dims.index(read), met(window, transposed)

        def move(entries, axis=axis, positions=positions):
            last = np.moveaxis(entries.array, axis, -1)
            return np.moveaxis(np.where(positions < 0, -1, last[..., positions]), -2, axis)

        x = moved(x, (*replaced(x.dims, read, written), window.taps), move, fill)
    return x


def convolve(x: Tensor, weights: Tensor, windows, groups, transposed) -> Tensor:
    x = patches(x, windows, transposed)
    summed = without([dim for dim in x.dims if dim in weights.dims], groups)
    return ops.einsum(x, weights, without(union(x.dims, weights.dims), summed))


def max_pool(x: Tensor, windows) -> Tensor:
    entries = patches(x, windows, fill=-np.inf)
    dims = entries.dims[: len(x.dims)]
    flat = entries.array.reshape(*sizes(dims), -1)
    first = flat.argmax(-1)[..., None]
    gaps = np.take_along_axis(flat, first, -1) - flat
    avoid_corner(np.where(np.isfinite(gaps), gaps, 1))
    return moved(
        entries,
        dims,
        lambda at: np.take_along_axis(at.array.reshape(flat.shape), first, -1)[..., 0],
    )


def avg_pool(x: Tensor, windows, count_include_pad: bool) -> Tensor:
    taps = tuple(window.taps for window in windows)
    margins = [window.padding if count_include_pad else 0 for window in windows]
    wider = [
        w._replace(input=w.input._replace(size=w.input.size + 2 * m), padding=w.padding - m)
        for w, m in zip(windows, margins, strict=True)
    ]
    inside = patches(ops.constant(1, [window.input for window in wider]), wider)
    outputs = without(inside.dims, taps)
    count = Tensor(outputs, sum_to(inside.array, inside.dims, outputs))
    return ops.sum(patches(x, windows), taps) / count
