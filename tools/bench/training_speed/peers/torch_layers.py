"""The layers that the PyTorch models share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from training_speed.peers.inputs import NO_LABEL
from training_speed.workloads import Sizes


def linear(inputs: int, outputs: int, deviation: float = 0.02, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.normal_(layer.weight, std=deviation)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def table(rows: int, width: int, deviation: float = 0.02) -> nn.Parameter:
    return nn.Parameter(torch.empty(rows, width).normal_(std=deviation))


def attention(
    sizes: Sizes,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """`mask` says which keys are visible, or is added to the scores."""
    q, k, v = (x.unflatten(-1, (-1, sizes.d_kv)).transpose(1, 2) for x in (q, k, v))
    y = functional.scaled_dot_product_attention(
        q, k, v, mask, sizes.dropout, causal, scale=scale, enable_gqa=q.shape[1] != k.shape[1]
    )
    return y.transpose(1, 2).flatten(2)


class SelfAttention(nn.Module):
    def __init__(self, sizes: Sizes, causal: bool) -> None:
        super().__init__()
        self.sizes, self.causal = sizes, causal
        self.qkv = linear(sizes.d_model, 3 * sizes.d_model)
        self.out = linear(sizes.d_model, sizes.d_model)
        self.dropout = nn.Dropout(sizes.dropout)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        q, k, v = self.qkv(x).chunk(3, dim=-1)
        return self.dropout(self.out(attention(self.sizes, q, k, v, mask, self.causal)))


def mlp(sizes: Sizes, activation: nn.Module) -> nn.Module:
    d = sizes.d_model
    return nn.Sequential(linear(d, 4 * d), activation, linear(4 * d, d), nn.Dropout(sizes.dropout))


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits.flatten(0, -2), labels.flatten(), ignore_index=NO_LABEL)
