"""Logits that are computed in chunks give the loss and gradients of NumPy in float64."""

import functools

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.commands import build, check, meshc
from support.compare import (
    assert_close_in_16_bits,
    assert_report_describes_run,
    assert_scalars_close,
    assert_tensors_close,
)
from support.evaluation import evaluate
from support.training import train, write_tensors, write_weights

from end_to_end.random_graphs.dims import Dim
from end_to_end.random_graphs.twin import ops
from end_to_end.random_graphs.twin.layers import cross_entropy
from end_to_end.random_graphs.twin.tensor import Arithmetic, Tensor, computing, cotangents

BATCH, LENGTH, WIDTH = Dim("batch", 8), Dim("length", 130), Dim("width", 16)
LAYERS, VOCAB = Dim("layers", 2), Dim("vocab", 8191)

SOURCE = """#include <meshc/layers.h>
using namespace meshc;
MESHC_MODEL(head, Model& m) {
  const Dim batch = m.dim("batch", 8), length{"length", 130}, width{"width", 16};
  const Dim layers{"layers", 2}, vocab{"vocab", 8191};
  const Tensor ids = m.input("ids", {batch, length}, vocab);
  const Tensor labels = m.labels("labels", {batch, length}, vocab);
  const Tensor table = m.parameter("table", {vocab, width}, zeros());
  const Tensor x = m.stack(layers, gather(table, ids, vocab), [&](Tensor h) {
    return tanh(h * m.parameter("gain.{}", {width}, ones()));
  });
  const Tensor logits = contract(x, table, width) + m.parameter("bias", {vocab}, zeros());
  const std::string name = m.choice("loss", {NAMES});
  LOSSES
  m.predict("best", max(logits, vocab));
}
"""


def plain(logits, labels):
    return cross_entropy(logits, labels, VOCAB)


def shifted(logits, labels):
    size = LENGTH.size - 1
    return plain(ops.slice(logits, LENGTH, 0, size), ops.slice(labels, LENGTH, 1, size))


def smoothed(logits, labels):
    spread = ops.mean(ops.log_softmax(logits, [VOCAB]))
    return plain(ops.tanh(logits / 5) * 5, labels) - 0.1 * spread


# Each in C++ and in NumPy, with the number of loops that a step takes.
LOSSES = {
    "plain": ("cross_entropy(logits, labels, vocab)", plain, 1),
    "shifted": (
        "cross_entropy(slice(logits, length, 0, 129), slice(labels, length, 1, 129), vocab)",
        shifted,
        1,
    ),
    "flattened": (
        'cross_entropy(reshape(logits, {{"token", batch.size * 130}, vocab}), '
        'reshape(labels, {{"token", batch.size * 130}}), vocab)',
        plain,
        1,
    ),
    "smoothed": (
        "cross_entropy(tanh(logits / 5) * 5, labels, vocab) - "
        "0.1 * mean(log_softmax(logits, vocab))",
        smoothed,
        1,
    ),
    # The gradient waits for the whole loss.
    "root": ("sqrt(cross_entropy(logits, labels, vocab))", lambda *x: ops.sqrt(plain(*x)), 2),
    # Examples read each other, so the positions are cut.
    "centred": (
        "cross_entropy(logits - 0.5 * mean(logits, batch), labels, vocab)",
        lambda logits, labels: plain(logits - 0.5 * ops.mean(logits, [BATCH]), labels),
        1,
    ),
    # Every logit reads all the others.
    "scaled": (
        "cross_entropy(logits / mean(square(logits)), labels, vocab)",
        lambda logits, labels: plain(logits / ops.mean(logits * logits), labels),
        0,
    ),
}

numbers = np.random.default_rng(0)
DATA = {name: numbers.integers(0, VOCAB.size, (8, 130), np.int32) for name in ("ids", "labels")}
DATA["labels"][numbers.random((8, 130)) < 0.2] = -100
SHAPES = {"table": (VOCAB, WIDTH), "bias": (VOCAB,), "gain.0": (WIDTH,), "gain.1": (WIDTH,)}
WEIGHTS = {
    name: numbers.normal(0, 0.7, [dim.size for dim in dims]).astype(np.float32)
    for name, dims in SHAPES.items()
}


@functools.cache
def reference(name: str):
    with computing(BATCH.size, Arithmetic()):
        w = {k: Tensor(SHAPES[k], np.float64(v), is_parameter=True) for k, v in WEIGHTS.items()}
        ids, labels = (Tensor((BATCH, LENGTH), DATA[key]) for key in ("ids", "labels"))
        x = ops.tanh(ops.tanh(ops.gather(w["table"], ids, VOCAB) * w["gain.0"]) * w["gain.1"])
        logits = ops.contract(x, w["table"], [WIDTH]) + w["bias"]
        loss = LOSSES[name][1](logits, labels)
        found = cotangents(loss)
        best = logits.lined_up((BATCH, LENGTH, VOCAB)).max(-1)
        return float(loss.array), {key: found[tensor] for key, tensor in w.items()}, best


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("head")
    losses = [f'if (name == "{name}") m.minimize({cpp});' for name, (cpp, *_) in LOSSES.items()]
    source = SOURCE.replace("NAMES", ", ".join(f'"{name}"' for name in LOSSES))
    (folder / "head.cc").write_text(source.replace("LOSSES", "\n  ".join(losses)))
    weights = write_weights(folder / "weights", WEIGHTS)
    return folder / "head.cc", weights, write_tensors(folder / "data.safetensors", DATA)


def step(files, name, flags, folder):
    source, weights, data = files
    flags = "--set", f"loss={name}", *flags.split()
    program = meshc("build", source, *flags, "--emit", "fuse").stdout
    assert program.partition("function @evaluate")[0].count("scan chunks") == LOSSES[name][2]
    executable = build(source, folder / "train", *flags)
    training = train(executable, "--init", weights, "--data", data, "--steps", 1, "--no-shuffle")
    assert_report_describes_run(check(source, *flags), training)
    return training


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        *((name, "") for name in LOSSES),
        ("root", "--mesh a:2,b:2 --layout batch:a,vocab:b --pad vocab --zero 2"),
        ("shifted", "--mesh a:2 --layout width:a --microbatches 2"),
        ("smoothed", "--mesh a:2 --layout layers:a --microbatches 4"),
    ],
)
def test_matches_numpy(files, name, flags, tmp_path):
    loss, gradients, best = reference(name)
    training = step(files, name, flags, tmp_path)
    assert_scalars_close(training.losses, [loss])
    assert_tensors_close(training.gradients, gradients)
    predicted = tmp_path / "best.safetensors"
    scores = evaluate(tmp_path / "train", *files[1:], "--predict", predicted)
    assert_scalars_close(scores["loss"], loss)
    assert_tensors_close({"best": load_file(predicted)["best"]}, {"best": best})


@pytest.mark.parametrize(
    "flags",
    [
        "--precision bf16 --reduce-precision bf16 --mesh a:2 --layout batch:a",
        "--precision f16 --mesh a:2 --layout vocab:a --pad vocab",
    ],
)
def test_16_bits_stay_near_numpy(files, flags, tmp_path):
    loss, gradients, _ = reference("plain")
    assert_close_in_16_bits(step(files, "plain", flags, tmp_path), [loss], gradients)
