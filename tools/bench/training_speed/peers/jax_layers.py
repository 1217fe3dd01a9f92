"""The layers that the JAX models share. Tensor sharding splits them as Megatron does.

In bf16, products give bf16 as well as take it: an f32 result would put their gradients' products in
f32. Parameters, norms, softmax, the residual stream and the loss stay in f32.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from training_speed.peers.inputs import NO_LABEL
from training_speed.workloads import Workload


@dataclass(frozen=True)
class Declaration:
    shape: tuple[int, ...]
    mean: float
    deviation: float
    split: int | None  # The axis that tensor sharding divides.


class Layers:
    """One forward pass, which takes parameters in order. Given none, it only declares them."""

    def __init__(self, workload: Workload, key: Array, parameters: Iterable[Array] = ()) -> None:
        self.sizes, self.key, self.parameters = workload.sizes, key, iter(parameters)
        self.dtype = jnp.bfloat16 if workload.precision == "bf16" else jnp.float32
        self.declarations: list[Declaration] = []

    def parameter(
        self, *shape: int, mean: float = 0, deviation: float = 0, split: int | None = None
    ) -> Array:
        self.declarations.append(Declaration(shape, mean, deviation, split))
        value = next(self.parameters, None)
        return jnp.zeros(shape) if value is None else value

    def table(self, rows: int, deviation: float = 0.02, split: int | None = None) -> Array:
        return self.parameter(rows, self.sizes.d_model, deviation=deviation, split=split)

    def dropout(self, x: Array) -> Array:
        if self.sizes.dropout == 0:
            return x
        self.key, key = jax.random.split(self.key)
        kept = 1 - self.sizes.dropout
        return jnp.where(jax.random.bernoulli(key, kept, x.shape), x / kept, 0)

    def project(self, x: Array, outputs: int, deviation: float, split: int | None) -> Array:
        weights = self.parameter(x.shape[-1], outputs, deviation=deviation, split=split)
        return x.astype(self.dtype) @ weights.astype(self.dtype)

    def logits(self, x: Array, table: Array) -> Array:
        return jnp.inner(x.astype(self.dtype), table.astype(self.dtype))

    def dense(self, x: Array, outputs: int, split: int | None = None) -> Array:
        y = self.project(x, outputs, 0.02, split)
        return y + self.parameter(outputs, split=0 if split == 1 else None).astype(self.dtype)

    def rms_norm(self, x: Array, epsilon: float) -> Array:
        x = x.astype(jnp.float32)
        scale = jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + epsilon)
        return x * scale * self.parameter(x.shape[-1], mean=1)

    def layer_norm(self, x: Array, epsilon: float) -> Array:
        x = x.astype(jnp.float32)
        return self.rms_norm(x - x.mean(-1, keepdims=True), epsilon) + self.parameter(x.shape[-1])

    def split_heads(self, x: Array) -> Array:
        return x.reshape(*x.shape[:2], -1, self.sizes.d_kv)

    def attention(self, q: Array, k: Array, v: Array, bias: Array) -> Array:
        """On a CPU, jax.nn.dot_product_attention is the same two products, but has no dropout."""
        q, k, v = (self.split_heads(x).astype(self.dtype) for x in (q, k, v))
        if (group := q.shape[2] // k.shape[2]) > 1:
            k, v = (jnp.repeat(x, group, axis=2) for x in (k, v))
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k).astype(jnp.float32)
        weights = self.dropout(jax.nn.softmax(scores + bias)).astype(self.dtype)
        return jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(*q.shape[:2], -1)

    def self_attention(self, x: Array, bias: Array) -> Array:
        d = self.sizes.d_model
        q, k, v = (self.dense(x, d, split=1) for _ in range(3))
        attended = self.attention(q / math.sqrt(self.sizes.d_kv), k, v, bias)
        return self.dropout(self.dense(attended, d, split=0))

    def mlp(self, x: Array, activation: Callable[[Array], Array]) -> Array:
        d = self.sizes.d_model
        return self.dropout(self.dense(activation(self.dense(x, 4 * d, split=1)), d, split=0))


def hide_unless(visible: Array) -> Array:
    """A bias for attention's scores, or for logits."""
    return jnp.where(visible, 0, -1e30)


def causal_bias(length: int) -> Array:
    return hide_unless(jnp.tri(length, dtype=bool))


def cross_entropy(logits: Array, labels: Array) -> Array:
    logits = logits.astype(jnp.float32)
    # Unlike a gather, this needs no scatter in its gradient, and splits along the classes.
    labelled = jnp.where(jnp.arange(logits.shape[-1]) == labels[..., None], logits, 0).sum(-1)
    return jnp.mean(jax.nn.logsumexp(logits, -1) - labelled, where=labels != NO_LABEL)
