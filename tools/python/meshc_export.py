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


def export(model: torch.nn.Module, batch: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    """`batch` holds the arguments of `forward` by name. Its first scalar result is the loss."""
    # One tensor under two names would become one input.
    inputs = {name: x.clone().contiguous() for name, x in batch.items() if torch.is_tensor(x)}
    arguments = {**batch, **inputs}
    program = torch.export.export(model, (), arguments)
    torch.export.save(program, path)
    loss, gradients = loss_and_gradients(model, arguments)
    sample = {
        "batch": safetensors.torch.save(inputs),
        "gradients": safetensors.torch.save(gradients, {"loss": repr(loss)}),
    }
    with zipfile.ZipFile(path, "a") as archive:
        folder = archive.namelist()[0].partition("/")[0]
        for name, contents in sample.items():
            archive.writestr(f"{folder}/meshc/{name}.safetensors", contents)


def loss_and_gradients(
    model: torch.nn.Module, arguments: Mapping[str, Any]
) -> tuple[float, dict[str, torch.Tensor]]:
    """In float32 and without dropout, but otherwise in the model's own mode."""
    twin = copy.deepcopy(model).float()
    twin.zero_grad()
    arguments = pytree.tree_map_only(
        torch.Tensor, lambda x: x.float() if x.is_floating_point() else x, arguments
    )
    with torch.enable_grad(), WithoutDropout():
        results = pytree.tree_leaves(twin(**arguments))
    scalars = [
        x for x in results if torch.is_tensor(x) and x.is_floating_point() and x.numel() == 1
    ]
    if not scalars:
        raise ValueError("forward gives no loss to compare; pass labels, or use torch.export.save")
    scalars[0].backward()
    gradients = {name: p.grad for name, p in twin.named_parameters() if p.grad is not None}
    return scalars[0].item(), {name: g.to_dense().contiguous() for name, g in gradients.items()}


class WithoutDropout(torch.overrides.TorchFunctionMode):
    """Modules' settings would miss the rates that `forward` writes out."""

    # Each function's keyword for the rate, and its position.
    RATES = (
        *[(f"dropout{kind}", "p", 1) for kind in ("", "1d", "2d", "3d")],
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
