"""Exports a PyTorch model for `meshc import`, with a sample that the import is checked against.

    meshc_export.export(model, {"input_ids": ids, "labels": ids}, "model.pt2")

It needs `torch` and `safetensors`, and leaves the model as it was.
"""

import copy
import os
import zipfile
from collections.abc import Callable, Mapping
from typing import Any

import safetensors.torch
import torch
from torch.utils import _pytree as pytree

Gradients = dict[str, torch.Tensor]
# The last six bits of a float. With four, two programs still flip ReLUs that these nudges miss.
NUDGE = 2**-17


def export(model: torch.nn.Module, batch: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """`batch` holds the arguments of `forward` by name, and `forward` must give a loss."""
    program = torch.export.export(model, (), copied(batch))
    loss, gradients = loss_and_gradients(model, batch)
    metadata = {"loss": repr(loss)} | spreads(model, batch, loss, gradients)
    torch.export.save(program, path)
    # The parts of a list or a dict go by the graph's names for them.
    leaves = pytree.tree_leaves(copied(batch))
    names = batch if len(leaves) == len(batch) else program.graph_signature.user_inputs
    inputs = {name: x for name, x in zip(names, leaves, strict=True) if torch.is_tensor(x)}
    sample = {
        "batch": safetensors.torch.save(inputs),
        "gradients": safetensors.torch.save(gradients, metadata),
    }
    with zipfile.ZipFile(path, "a") as archive:
        folder = archive.namelist()[0].partition("/")[0]
        for name, contents in sample.items():
            archive.writestr(f"{folder}/meshc/{name}.safetensors", contents)


def copied(batch: Mapping[str, Any], floats: torch.dtype | None = None) -> Any:
    """`forward` may write to a tensor, and one under two names would become one input."""

    def copy_of(x: torch.Tensor) -> torch.Tensor:
        return x.to(floats if floats and x.is_floating_point() else x.dtype).contiguous().clone()

    return pytree.tree_map_only(torch.Tensor, copy_of, dict(batch))


def spreads(
    model: torch.nn.Module, batch: Mapping[str, Any], loss: float, gradients: Gradients
) -> dict[str, str]:
    """How far the last bits of the weights move each result. No other program can come closer.

    In a deep network, rounding flips a few ReLUs, and each flip moves the gradients by a step.
    """
    largest: dict[str, float] = {}
    # Whatever lies at a corner crosses it one way or the other.
    for nudge in NUDGE, -NUDGE:
        other, others = loss_and_gradients(model, batch, nudge)
        gaps = {f" of {key}": g.dist(others.get(key, g)).item() for key, g in gradients.items()}
        for key, gap in (gaps | {"": abs(other - loss)}).items():
            largest[key] = max(gap, largest.get(key, 0))
    return {f"spread{key}": repr(gap) for key, gap in largest.items()}


def loss_and_gradients(
    model: torch.nn.Module, batch: Mapping[str, Any], nudge: float = 0
) -> tuple[float, Gradients]:
    """In float32 and without dropout, but otherwise in the model's own mode."""
    twin = copy.deepcopy(model).float()
    twin.zero_grad()
    generator = torch.Generator().manual_seed(0)
    for weight in twin.parameters() if nudge else ():
        signs = torch.randint(2, weight.shape, generator=generator, dtype=torch.int8) * 2 - 1
        weight.data = weight.data * (1 + nudge * signs.to(weight.device))
    with torch.enable_grad(), WithoutDropout():
        results = twin(**copied(batch, torch.float32))
    scalars = [
        (pytree.keystr(path) in ("['loss']", ".loss"), x.dim() == 0, x)
        for path, x in pytree.tree_leaves_with_path(results)
        if torch.is_tensor(x) and x.requires_grad and x.numel() == 1
    ]
    if not scalars:
        raise ValueError("forward gives no loss to compare; pass labels, or use torch.export.save")
    *_, loss = max(scalars, key=lambda each: each[:2])
    loss.backward()
    gradients = {name: p.grad for name, p in twin.named_parameters() if p.grad is not None}
    return loss.item(), {name: g.to_dense().contiguous() for name, g in gradients.items()}


class WithoutDropout(torch.overrides.TorchFunctionMode):
    """Modules' settings would miss the rates that `forward` writes out."""

    # Each function's keyword for the rate, and its position.
    RATES = (
        *[(f"dropout{kind}", "p", 1) for kind in ("", "1d", "2d", "3d")],
        *[(cell, "dropout", 5) for cell in ("rnn_tanh", "rnn_relu", "lstm", "gru")],
        ("scaled_dot_product_attention", "dropout_p", 4),
        ("multi_head_attention_forward", "dropout_p", 10),
    )

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        args, kwargs = list(args), dict(kwargs or {})
        for name, keyword, position in self.RATES:
            if getattr(function, "__name__", "") != name:
                continue
            if position < len(args):
                args[position] = 0.0
            else:
                kwargs[keyword] = 0.0
        return function(*args, **kwargs)
