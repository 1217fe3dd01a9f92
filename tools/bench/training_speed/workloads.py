"""The models that are trained, and the arithmetic in one step of each."""

import json
import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

PRECISIONS = ("f32", "bf16")
# Llama's, as in SmolLM2's config.json.
ROPE_THETA = 100_000
LLAMA_EPSILON = 1e-5


@dataclass(frozen=True)
class Sizes:
    """Under the names of `meshc --set`. Except in Llama, d_ff is 4 d_model.

    A ResNet has `layers` blocks in each of four stages, of which the first has `d_model` channels.
    It sorts images of the side `length` into `vocab` classes.
    """

    layers: int
    d_model: int
    vocab: int
    length: int
    batch: int
    heads: int = 1
    dropout: float = 0
    max_predictions: int | None = None
    target_length: int | None = None
    query_heads: int | None = None  # With these, `heads` counts only keys and values.
    d_ff: int | None = None

    @property
    def d_kv(self) -> int:
        return self.d_model // (self.query_heads or self.heads)

    def resnet_blocks(self) -> list[tuple[int, int]]:
        """The channels that each reads, and its stride, which also multiplies them."""
        return [
            (self.d_model << (stage - 1), 2) if stage and not i else (self.d_model << stage, 1)
            for stage in range(4)
            for i in range(self.layers)
        ]


@dataclass(frozen=True)
class Workload:
    title: str
    model: str
    sizes: Sizes
    precision: str = "f32"

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        values = json.loads(text)
        return cls(**values | {"sizes": Sizes(**values["sizes"])})

    def own_sizes(self) -> dict[str, Any]:
        return {name: size for name, size in asdict(self.sizes).items() if size is not None}

    def resized(self, changes: dict[str, Any]) -> Self:
        """Passes over the sizes that only other models have."""
        own = {name: size for name, size in changes.items() if name in self.own_sizes()}
        return replace(self, sizes=replace(self.sizes, **own))

    def settings(self) -> str:
        """The argument of `meshc --set`."""
        sizes = self.own_sizes()
        if self.model == "t5":
            # The other models derive these themselves.
            sizes |= {"d_kv": self.sizes.d_kv, "d_ff": 4 * self.sizes.d_model}
        if self.model == "llama":
            sizes |= {"tied": "true", "rope_theta": ROPE_THETA, "norm_epsilon": LLAMA_EPSILON}
        if self.model == "lstm":
            del sizes["heads"]
            sizes["hidden"] = sizes.pop("d_model")
        if self.model == "resnet":
            own = self.sizes
            sizes = {"batch": own.batch, "height": own.length, "width": own.length}
            sizes |= {"classes": own.vocab, "stem": own.d_model, "block": "basic"}
            sizes["widths"] = "x".join(str(own.d_model << stage) for stage in range(4))
            sizes["depths"] = "x".join([str(own.layers)] * 4)
        return ",".join(f"{name}={size}" for name, size in sizes.items())

    def flops(self) -> int:
        """A multiply-add is two operations, and the backward pass does twice the forward's."""
        return 6 * self.sizes.batch * multiply_adds(self.model, self.sizes)


def multiply_adds(model: str, sizes: Sizes) -> int:
    """Those of one example's forward pass."""
    d, length = sizes.d_model, sizes.length

    def attention(queries: int, keys: int, causal: bool = False) -> int:
        projections = 2 * (queries + keys) * d * d
        return projections + (1 if causal else 2) * queries * keys * d

    def block(tokens: int, causal: bool) -> int:
        return attention(tokens, tokens, causal) + tokens * 8 * d * d

    if model == "bert":
        assert sizes.max_predictions
        heads = sizes.max_predictions * d * (d + sizes.vocab) + d * (d + 2)
        return sizes.layers * block(length, causal=False) + heads
    if model == "t5":
        assert sizes.target_length
        target = sizes.target_length
        decoder = block(target, causal=True) + attention(target, length)
        return sizes.layers * (block(length, causal=False) + decoder) + target * d * sizes.vocab
    if model == "lstm":
        return length * d * (sizes.layers * 8 * d + sizes.vocab)
    if model == "resnet":
        side, total = math.ceil(length / 4), math.ceil(length / 2) ** 2 * 49 * 3 * d
        for read, stride in sizes.resnet_blocks():
            side, written = math.ceil(side / stride), read * stride
            total += side**2 * written * (9 * (read + written) + read * (stride > 1))
        return total + 8 * d * sizes.vocab
    if model == "llama":
        assert sizes.query_heads and sizes.d_ff
        queries, keys = sizes.query_heads * sizes.d_kv, sizes.heads * sizes.d_kv
        matrices = d * (2 * queries + 2 * keys + 3 * sizes.d_ff)
        return length * (sizes.layers * (matrices + length * queries) + d * sizes.vocab)
    return sizes.layers * block(length, causal=True) + length * d * sizes.vocab


WORKLOADS = {
    "gpt2-mini": Workload(
        "GPT-2 mini", "gpt2", Sizes(layers=4, d_model=256, heads=4, vocab=8192, length=256, batch=8)
    ),
    "gpt2-124m": Workload(
        "GPT-2 124M",
        "gpt2",
        Sizes(layers=12, d_model=768, heads=12, vocab=50304, length=128, batch=4),
    ),
    "bert-base": Workload(
        "BERT-base",
        "bert",
        Sizes(
            layers=12,
            d_model=768,
            heads=12,
            vocab=30522,
            length=128,
            batch=8,
            dropout=0.1,
            max_predictions=20,
        ),
    ),
    "t5-small": Workload(
        "T5-small",
        "t5",
        Sizes(layers=6, d_model=512, heads=8, vocab=32128, length=128, batch=8, target_length=32),
    ),
    "next-item": Workload(
        "next-item",
        "next-item",
        Sizes(layers=2, d_model=64, heads=2, vocab=3788, length=32, batch=128, dropout=0.1),
    ),
    "llama-135m": Workload(
        "Llama 135M",
        "llama",
        Sizes(
            layers=30,
            d_model=576,
            heads=3,
            vocab=49152,
            length=128,
            batch=4,
            query_heads=9,
            d_ff=1536,
        ),
    ),
    "lstm": Workload("LSTM", "lstm", Sizes(layers=2, d_model=512, vocab=256, length=128, batch=32)),
    "resnet-18": Workload(
        "ResNet-18", "resnet", Sizes(layers=2, d_model=64, vocab=1000, length=224, batch=16)
    ),
}
