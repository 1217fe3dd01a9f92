"""Stands PyTorch's convolutions, pools and batch norm, with their gradients, in for the twin's."""

import contextlib
import math
from unittest import mock

import torch
from torch.nn import functional

from end_to_end.random_graphs.dims import without
from end_to_end.random_graphs.twin import layers
from end_to_end.random_graphs.twin import windows as twin
from end_to_end.random_graphs.twin.tensor import Tensor, sizes, sum_to


def through(function, operands, result) -> Tensor:
    """Each operand is a tensor, and the dimensions that make each of its axes in PyTorch."""
    orders = [sum(map(tuple, axes), ()) for _, axes in operands]
    leaves = [
        torch.tensor(x.spread(order).reshape([math.prod(sizes(axis)) for axis in axes]))
        for (x, axes), order in zip(operands, orders, strict=True)
    ]
    y = function(*(leaf.requires_grad_() for leaf in leaves))
    dims = sum(map(tuple, result), ())
    assert list(y.shape) == [math.prod(sizes(axis)) for axis in result]

    def pullback(x, order, leaf):
        def back(g):
            (found,) = torch.autograd.grad(y, leaf, torch.tensor(g).reshape(y.shape), True)
            return sum_to(found.numpy().reshape(sizes(order)), order, x.dims)

        return x, back

    pullbacks = map(pullback, (x for x, _ in operands), orders, leaves)
    return Tensor(dims, y.detach().numpy().reshape(sizes(dims)), pullbacks)


def in_order_of(own: Tensor, y: Tensor) -> Tensor:
    back = lambda g: sum_to(g, own.dims, y.dims)  # noqa: E731
    return Tensor(own.dims, y.spread(own.dims), [(y, back)])


def each(windows, field: str) -> list:
    return [getattr(window, field) for window in windows]


def axes_of(windows, field: str) -> list:
    return [[dim] for dim in each(windows, field)]


def convolve(x, weights, windows, groups, transposed):
    read, written = ("output", "input") if transposed else ("input", "output")
    summed = without([dim for dim in x.dims if dim in weights.dims], groups)
    rows = without(x.dims, [*weights.dims, *each(windows, read)])
    made = without(weights.dims, [*x.dims, *each(windows, "taps")])
    first, second = (summed, made) if transposed else (made, summed)
    options = {name: each(windows, name) for name in ("stride", "dilation")}
    slide = getattr(functional, f"conv{'_transpose' * transposed}{len(windows)}d")

    def function(x, weights):
        # PyTorch pads both sides alike, so the padding is added or cut off here.
        if not transposed:
            far = [w.output.size * w.stride + w.taps.size * w.dilation for w in windows]
            pairs = zip(each(windows, "padding")[::-1], far[::-1], strict=True)
            x = functional.pad(x, sum(pairs, ()))
        y = slide(x, weights, groups=math.prod(sizes(groups)), **options)
        for axis, w in enumerate(windows, 2):
            size, start = getattr(w, written).size, w.padding * transposed
            y = functional.pad(y.movedim(axis, -1), (0, size + start)).movedim(-1, axis)
            y = y.narrow(axis, start, size)
        return y

    operands = [
        (x, [rows, [*groups, *summed], *axes_of(windows, read)]),
        (weights, [[*groups, *first], second, *axes_of(windows, "taps")]),
    ]
    return through(function, operands, [rows, [*groups, *made], *axes_of(windows, written)])


def pool(name, x, windows, **options):
    rows = without(x.dims, each(windows, "input"))
    options |= {name: each(windows, name) for name in ("stride", "padding")}
    taps = sizes(each(windows, "taps"))
    options["ceil_mode"] = any(
        (w.output.size - 1) * w.stride + (w.taps.size - 1) * w.dilation
        >= w.input.size + 2 * w.padding
        for w in windows
    )
    slide = getattr(functional, f"{name}{len(windows)}d")
    return through(
        lambda x: slide(x, taps, **options),
        [(x, [rows, [], *axes_of(windows, "input")])],
        [rows, [], *axes_of(windows, "output")],
    )


def max_pool(x, windows):
    return pool("max_pool", x, windows, dilation=each(windows, "dilation"))


def avg_pool(x, windows, count_include_pad):
    return pool("avg_pool", x, windows, count_include_pad=count_include_pad)


def batch_norm(x, channels, weight, bias, running_mean, running_var, epsilon, momentum):
    running = [torch.tensor(state.array) for state in (running_mean, running_var)]
    axes = [without(x.dims, [channels]), [channels]]
    y = through(
        lambda x, *affine: functional.batch_norm(
            x, *running, *affine, bool(momentum), momentum or 0, epsilon
        ),
        [(x, axes), (weight, [[channels]]), (bias, [[channels]])],
        axes,
    )
    return in_order_of(x, y), *(Tensor([channels], state.numpy().copy()) for state in running)


@contextlib.contextmanager
def standing_in():
    def replacing(function):
        own = getattr(twin, function.__name__)
        return lambda *given: in_order_of(own(*given), function(*given))

    slides = {function.__name__: replacing(function) for function in (convolve, max_pool, avg_pool)}
    with mock.patch.multiple(twin, **slides), mock.patch.object(layers, "batch_norm", batch_norm):
        yield
