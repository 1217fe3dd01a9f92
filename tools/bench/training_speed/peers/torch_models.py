"""The workloads' models in PyTorch. Each takes a batch of inputs.py and gives its loss."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from training_speed.peers.inputs import BUCKETS, PADDING, relative_buckets, rotations
from training_speed.peers.torch_layers import (
    SelfAttention,
    attention,
    cross_entropy,
    linear,
    mlp,
    table,
)
from training_speed.workloads import LLAMA_EPSILON, Sizes


class CausalBlock(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(sizes.d_model), SelfAttention(sizes, causal=True))
        self.mlp = nn.Sequential(nn.LayerNorm(sizes.d_model), mlp(sizes, nn.GELU("tanh")))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attend(x)
        return x + self.mlp(x)


class GPT2(nn.Module):
    def __init__(self, sizes: Sizes, logit_bias: Tensor | None = None) -> None:
        super().__init__()
        self.logit_bias = logit_bias
        self.tokens = table(sizes.vocab, sizes.d_model)
        self.positions = table(sizes.length, sizes.d_model)
        blocks = (CausalBlock(sizes) for _ in range(sizes.layers))
        self.body = nn.Sequential(nn.Dropout(sizes.dropout), *blocks, nn.LayerNorm(sizes.d_model))

    def forward(self, ids: Tensor, labels: Tensor) -> Tensor:
        x = self.body(functional.embedding(ids, self.tokens) + self.positions)
        return cross_entropy(functional.linear(x, self.tokens, self.logit_bias), labels)


def next_item(sizes: Sizes) -> nn.Module:
    """GPT-2's mathematics, except that padding is never predicted."""
    return GPT2(sizes, torch.where(torch.arange(sizes.vocab) == PADDING, -math.inf, 0))


class BertBlock(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.attend = SelfAttention(sizes, causal=False)
        self.attention_norm = nn.LayerNorm(sizes.d_model, 1e-12)
        self.mlp = mlp(sizes, nn.GELU())
        self.mlp_norm = nn.LayerNorm(sizes.d_model, 1e-12)

    def forward(self, x: Tensor, visible: Tensor) -> Tensor:
        x = self.attention_norm(x + self.attend(x, visible))
        return self.mlp_norm(x + self.mlp(x))


class Bert(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        d = sizes.d_model
        self.words = table(sizes.vocab, d)
        self.types = table(2, d)
        self.positions = table(sizes.length, d)
        self.norm = nn.Sequential(nn.LayerNorm(d, 1e-12), nn.Dropout(sizes.dropout))
        self.blocks = nn.ModuleList(BertBlock(sizes) for _ in range(sizes.layers))
        self.transform = nn.Sequential(linear(d, d), nn.GELU(), nn.LayerNorm(d, 1e-12))
        self.word_bias = nn.Parameter(torch.zeros(sizes.vocab))
        self.relate = nn.Sequential(linear(d, d), nn.Tanh(), linear(d, 2))

    def forward(self, *batch: Tensor) -> Tensor:
        ids, types, mask, masked, labels, is_random = batch
        x = functional.embedding(ids, self.words, padding_idx=PADDING)
        x = self.norm(x + functional.embedding(types, self.types) + self.positions)
        visible = mask[:, None, None] != 0
        for block in self.blocks:
            x = block(x, visible)
        y = self.transform(x.take_along_dim(masked[..., None], dim=1))
        logits = functional.linear(y, self.words, self.word_bias)
        return cross_entropy(logits, labels) + cross_entropy(self.relate(x[:, 0]), is_random)


class T5Attention(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes, d = sizes, sizes.d_model
        self.norm = nn.RMSNorm(d, 1e-6)
        self.q = linear(d, d, (d * d / sizes.heads) ** -0.5, bias=False)
        self.kv = linear(d, 2 * d, d**-0.5, bias=False)
        self.out = nn.Sequential(linear(d, d, d**-0.5, bias=False), nn.Dropout(sizes.dropout))

    def forward(self, x: Tensor, mask: Tensor, source: Tensor | None = None) -> Tensor:
        x = self.norm(x)
        k, v = self.kv(x if source is None else source).chunk(2, dim=-1)
        return self.out(attention(self.sizes, self.q(x), k, v, mask, scale=1))


class T5Block(nn.Module):
    def __init__(self, sizes: Sizes, decodes: bool) -> None:
        super().__init__()
        d = sizes.d_model
        self.attend = T5Attention(sizes)
        if decodes:
            self.consult = T5Attention(sizes)
        self.mlp = nn.Sequential(
            nn.RMSNorm(d, 1e-6),
            linear(d, 4 * d, d**-0.5, bias=False),
            nn.ReLU(),
            nn.Dropout(sizes.dropout),
            linear(4 * d, d, (4 * d) ** -0.5, bias=False),
            nn.Dropout(sizes.dropout),
        )

    def forward(self, x: Tensor, bias: Tensor, visible: Tensor, encoded: Tensor | None) -> Tensor:
        x = x + self.attend(x, bias)
        if encoded is not None:
            x = x + self.consult(x, visible, encoded)
        return x + self.mlp(x)


class T5Stack(nn.Module):
    def __init__(self, sizes: Sizes, length: int, decodes: bool) -> None:
        super().__init__()
        self.buckets = torch.tensor(relative_buckets(length, causal=decodes))
        self.earlier = torch.ones(1, 1, length, length, dtype=torch.bool).tril()
        self.biases = table(BUCKETS, sizes.heads, sizes.d_model**-0.5)
        self.blocks = nn.ModuleList(T5Block(sizes, decodes) for _ in range(sizes.layers))
        self.norm = nn.RMSNorm(sizes.d_model, 1e-6)
        self.dropout = nn.Dropout(sizes.dropout)

    def forward(self, x: Tensor, visible: Tensor, encoded: Tensor | None = None) -> Tensor:
        bias = functional.embedding(self.buckets, self.biases).permute(2, 0, 1).contiguous()
        bias = torch.where(visible if encoded is None else self.earlier, bias, -math.inf)
        x = self.dropout(x)
        for block in self.blocks:
            x = block(x, bias, visible, encoded)
        return self.dropout(self.norm(x))


class T5(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        assert sizes.target_length
        self.shared = table(sizes.vocab, sizes.d_model, 1)
        self.encode = T5Stack(sizes, sizes.length, decodes=False)
        self.decode = T5Stack(sizes, sizes.target_length, decodes=True)

    def forward(self, ids: Tensor, mask: Tensor, previous: Tensor, labels: Tensor) -> Tensor:
        visible = mask[:, None, None] != 0
        # One lookup has one gradient of the table's size, where two would have two.
        embedded = functional.embedding(torch.cat([ids, previous], dim=1), self.shared)
        source, target = embedded.split([ids.shape[1], previous.shape[1]], dim=1)
        y = self.decode(target, visible, self.encode(source, visible))
        return cross_entropy(functional.linear(y * y.shape[-1] ** -0.5, self.shared), labels)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turns each pair of a head's features, half the head apart."""
    first, second = x.unflatten(-1, (-1, 2 * cos.shape[-1])).chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1).flatten(2)


class LlamaBlock(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        assert sizes.query_heads and sizes.d_ff
        self.sizes, d = sizes, sizes.d_model
        self.widths = [n * sizes.d_kv for n in (sizes.query_heads, sizes.heads, sizes.heads)]
        self.attention_norm = nn.RMSNorm(d, LLAMA_EPSILON)
        self.qkv = linear(d, sum(self.widths), bias=False)
        self.out = linear(self.widths[0], d, bias=False)
        self.mlp_norm = nn.RMSNorm(d, LLAMA_EPSILON)
        self.gate_and_up = linear(d, 2 * sizes.d_ff, bias=False)
        self.down = linear(sizes.d_ff, d, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        q, k, v = self.qkv(self.attention_norm(x)).split(self.widths, dim=-1)
        q, k = rotate(q, cos, sin), rotate(k, cos, sin)
        x = x + self.out(attention(self.sizes, q, k, v, causal=True))
        gate, up = self.gate_and_up(self.mlp_norm(x)).chunk(2, dim=-1)
        return x + self.down(functional.silu(gate) * up)


class Llama(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.cos, self.sin = map(torch.tensor, rotations(sizes))
        self.tokens = table(sizes.vocab, sizes.d_model)
        self.blocks = nn.ModuleList(LlamaBlock(sizes) for _ in range(sizes.layers))
        self.norm = nn.RMSNorm(sizes.d_model, LLAMA_EPSILON)

    def forward(self, ids: Tensor, labels: Tensor) -> Tensor:
        x = functional.embedding(ids, self.tokens)
        for block in self.blocks:
            x = block(x, self.cos, self.sin)
        return cross_entropy(functional.linear(self.norm(x), self.tokens), labels)


class LSTM(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.embedding = nn.Embedding(sizes.vocab, sizes.d_model)
        self.lstm = nn.LSTM(sizes.d_model, sizes.d_model, sizes.layers, dropout=sizes.dropout)
        self.drop, self.head = nn.Dropout(sizes.dropout), nn.Linear(sizes.d_model, sizes.vocab)

    def forward(self, ids: Tensor, labels: Tensor) -> Tensor:
        # With the positions first, as oneDNN takes them.
        x, _ = self.lstm(self.embedding(ids.T))
        return cross_entropy(self.head(self.drop(x)), labels.T)


def normed_conv(read: int, written: int, size: int, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(read, written, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(written))


class ResidualBlock(nn.Module):
    def __init__(self, read: int, stride: int) -> None:
        super().__init__()
        written = read * stride
        self.first = normed_conv(read, written, 3, stride)
        self.second = normed_conv(written, written, 3)
        self.shortcut = normed_conv(read, written, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


class ResNet(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        stem = normed_conv(3, sizes.d_model, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
        blocks = (ResidualBlock(*block) for block in sizes.resnet_blocks())
        self.body = nn.Sequential(*stem, *blocks).to(memory_format=torch.channels_last)
        self.head = nn.Linear(8 * sizes.d_model, sizes.vocab)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(self.head(self.body(images.permute(0, 3, 1, 2)).mean((2, 3))), labels)


MODELS = {
    "gpt2": GPT2,
    "bert": Bert,
    "t5": T5,
    "next-item": next_item,
    "llama": Llama,
    "lstm": LSTM,
    "resnet": ResNet,
}
