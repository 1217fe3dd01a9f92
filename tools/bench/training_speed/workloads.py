"""The models that are trained, and the arithmetic in one step of each."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any, Self


@dataclass(frozen=True)
class Sizes:
    """Under the names of `meshc --set`. Everywhere d_ff is 4 d_model, and d_kv d_model / heads."""

    layers: int
    d_model: int
    heads: int
    vocab: int
    length: int
    batch: int
    dropout: float = 0
    max_predictions: int | None = None
    target_length: int | None = None


@dataclass(frozen=True)
class Workload:
    title: str
    model: str
    sizes: Sizes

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
            d_model = self.sizes.d_model
            sizes |= {"d_kv": d_model // self.sizes.heads, "d_ff": 4 * d_model}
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
}
