"""The workloads' models in JAX. Each takes a batch of inputs.py and gives its loss."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from training_speed.peers.inputs import BUCKETS, PADDING, relative_buckets, rotations
from training_speed.peers.jax_layers import Layers, causal_bias, cross_entropy, hide_unless
from training_speed.workloads import LLAMA_EPSILON

gelu = partial(jax.nn.gelu, approximate=False)
gelu_tanh = partial(jax.nn.gelu, approximate=True)


def causal_logits(m: Layers, ids: Array) -> Array:
    tokens = m.table(m.sizes.vocab, split=0)
    x = m.dropout(tokens[ids] + m.table(m.sizes.length))
    for _ in range(m.sizes.layers):
        x += m.self_attention(m.layer_norm(x, 1e-5), causal_bias(m.sizes.length))
        x += m.mlp(m.layer_norm(x, 1e-5), gelu_tanh)
    return m.logits(m.layer_norm(x, 1e-5), tokens)


def gpt2(m: Layers, ids: Array, labels: Array) -> Array:
    return cross_entropy(causal_logits(m, ids), labels)


def next_item(m: Layers, items: Array, following: Array) -> Array:
    logits = causal_logits(m, items) + hide_unless(jnp.arange(m.sizes.vocab) != PADDING)
    return cross_entropy(logits, following)


def bert(m: Layers, *batch: Array) -> Array:
    ids, types, mask, masked, labels, is_random = batch
    d = m.sizes.d_model
    words = m.table(m.sizes.vocab, split=0)
    x = words[ids]
    x = jnp.where(ids[..., None] == PADDING, jax.lax.stop_gradient(x), x)
    x = m.dropout(m.layer_norm(x + m.table(2)[types] + m.table(m.sizes.length), 1e-12))
    bias = hide_unless(mask[:, None, None] != 0)
    for _ in range(m.sizes.layers):
        x = m.layer_norm(x + m.self_attention(x, bias), 1e-12)
        x = m.layer_norm(x + m.mlp(x, gelu), 1e-12)
    y = m.layer_norm(gelu(m.dense(jnp.take_along_axis(x, masked[..., None], axis=1), d)), 1e-12)
    logits = m.logits(y, words) + m.parameter(m.sizes.vocab, split=0)
    related = m.dense(jnp.tanh(m.dense(x[:, 0], d)), 2)
    return cross_entropy(logits, labels) + cross_entropy(related, is_random)


def t5(m: Layers, ids: Array, mask: Array, previous: Array, labels: Array) -> Array:
    d, heads = m.sizes.d_model, m.sizes.heads
    norm = partial(m.rms_norm, epsilon=1e-6)

    def position_bias(length: int, causal: bool) -> Array:
        table = m.parameter(heads, BUCKETS, deviation=d**-0.5, split=0)
        return table[:, relative_buckets(length, causal)]

    def attend(x: Array, bias: Array, source: Array | None = None) -> Array:
        q = m.project(x, d, (d * d / heads) ** -0.5, split=1)
        k, v = (m.project(x if source is None else source, d, d**-0.5, split=1) for _ in range(2))
        return m.dropout(m.project(m.attention(q, k, v, bias), d, d**-0.5, split=0))

    def feed_forward(x: Array) -> Array:
        wide = m.dropout(jax.nn.relu(m.project(x, 4 * d, d**-0.5, split=1)))
        return m.dropout(m.project(wide, d, (4 * d) ** -0.5, split=0))

    shared = m.table(m.sizes.vocab, deviation=1, split=0)
    source_bias = hide_unless(mask[:, None, None] != 0)
    x = m.dropout(shared[ids])
    bias = position_bias(ids.shape[1], causal=False) + source_bias
    for _ in range(m.sizes.layers):
        x += attend(norm(x), bias)
        x += feed_forward(norm(x))
    encoded = m.dropout(norm(x))

    y = m.dropout(shared[previous])
    bias = position_bias(labels.shape[1], causal=True) + causal_bias(labels.shape[1])
    for _ in range(m.sizes.layers):
        y += attend(norm(y), bias)
        y += attend(norm(y), source_bias, encoded)
        y += feed_forward(norm(y))
    return cross_entropy(m.logits(m.dropout(norm(y)) * d**-0.5, shared), labels)


def llama(m: Layers, ids: Array, labels: Array) -> Array:
    """Where the cores do not divide the heads, tensor sharding still splits their projections."""
    sizes = m.sizes
    assert sizes.query_heads and sizes.d_ff
    norm = partial(m.rms_norm, epsilon=LLAMA_EPSILON)
    project = partial(m.project, deviation=0.02)
    cos, sin = rotations(sizes)

    def rotate(x: Array) -> Array:
        first, second = jnp.split(m.split_heads(x), 2, axis=-1)
        return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)

    tokens = m.table(sizes.vocab, split=0)
    x = tokens[ids]
    for _ in range(sizes.layers):
        normed = norm(x)
        q = project(normed, sizes.query_heads * sizes.d_kv, split=1)
        k, v = (project(normed, sizes.heads * sizes.d_kv, split=1) for _ in range(2))
        q, k = rotate(q) * sizes.d_kv**-0.5, rotate(k)
        x += project(m.attention(q, k, v, causal_bias(sizes.length)), sizes.d_model, split=0)
        normed = norm(x)
        gate, up = (project(normed, sizes.d_ff, split=1) for _ in range(2))
        x += project(jax.nn.silu(gate) * up, sizes.d_model, split=0)
    return cross_entropy(m.logits(norm(x), tokens), labels)


def lstm_layer(m: Layers, x: Array) -> Array:
    """The positions come first. Tensor sharding splits only the input's product."""
    d = m.sizes.d_model
    inputs = m.dense(x, 4 * d, split=1) + m.parameter(4 * d)
    weights = m.parameter(d, 4 * d, deviation=0.02).astype(m.dtype)

    def cell(carried: tuple[Array, Array], z: Array) -> tuple[tuple[Array, Array], Array]:
        h, c = carried
        i, f, g, o = jnp.split(z + h.astype(m.dtype) @ weights, 4, axis=-1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    zeros = jnp.zeros(x.shape[1:])
    return m.dropout(jax.lax.scan(cell, (zeros, zeros), inputs)[1])


def lstm(m: Layers, ids: Array, labels: Array) -> Array:
    x = m.table(m.sizes.vocab, deviation=1, split=0)[ids.T]
    for _ in range(m.sizes.layers):
        x = lstm_layer(m, x)
    return cross_entropy(m.dense(x, m.sizes.vocab, split=1), labels.T)


def resnet(m: Layers, x: Array, labels: Array) -> Array:
    """It keeps no running statistics."""

    def layer(x: Array, written: int, size: int, stride: int = 1) -> Array:
        taps = m.parameter(size, size, x.shape[-1], written, deviation=0.02, split=3)
        sliding = (stride, stride), [(size // 2, size // 2)] * 2
        operands, order = (x.astype(m.dtype), taps.astype(m.dtype)), ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(*operands, *sliding, dimension_numbers=order)
        x = jax.nn.standardize(x.astype(jnp.float32), (0, 1, 2))
        return x * m.parameter(written, mean=1) + m.parameter(written)

    x = jax.nn.relu(layer(x, m.sizes.d_model, 7, 2))
    window = (1, 3, 3, 1), (1, 2, 2, 1), ((0, 0), (1, 1), (1, 1), (0, 0))
    x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, *window)
    for read, stride in m.sizes.resnet_blocks():
        y = layer(jax.nn.relu(layer(x, read * stride, 3, stride)), read * stride, 3)
        x = jax.nn.relu(y + (layer(x, read * stride, 1, stride) if stride > 1 else x))
    return cross_entropy(m.dense(x.mean((1, 2)), m.sizes.vocab), labels)


MODELS: dict[str, Callable[..., Array]] = {
    "gpt2": gpt2,
    "bert": bert,
    "t5": t5,
    "next-item": next_item,
    "llama": llama,
    "lstm": lstm,
    "resnet": resnet,
}
