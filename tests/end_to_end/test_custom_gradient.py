"""Custom gradients, against the same rules applied by hand."""

import numpy as np
import pytest
from support.commands import build, check, write_model
from support.compare import (
    assert_scalars_close,
    assert_tensors_close,
)
from support.cuda import build_emulated, needs_nvcc
from support.evaluation import evaluate
from support.training import train, write_tensors

# Rounding passes its gradient straight through, and each layer clips that of its input. The root
# has an infinite derivative, which nothing may take.
BODY = """
  Dim batch = m.dim("batch", 4), d{"d", 6}, layers{"layers", 2};
  Tensor x = m.input("x", {batch, d}), w = m.parameter("w", {d}, normal(2));
  Tensor unused = m.parameter("unused", {d}, zeros());
  Tensor y = custom_gradient(floor(w) * x + sqrt(unused), {w, unused}, [&](Tensor g) {
    return std::vector{sum(g * x, batch), Tensor()};
  });
  y = m.stack(layers, y, [&](Tensor h) {
    h = custom_gradient(h, h, [](Tensor g) { return minimum(maximum(g, -0.5), 0.5); });
    return sin(h * m.parameter("gain", {d}, normal(1)));
  });
  m.minimize(sum(y));"""
SPLIT = "--mesh data:2,model:2 --layout batch:data,d:model"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("custom") / "custom.cc", BODY)


@pytest.mark.parametrize(
    ("builder", "flags"),
    [
        (build, ""),
        (build, f"{SPLIT} --microbatches 2 --zero 3 --recompute full"),
        (build, "--mesh stage:2 --layout layers:stage --precision f16"),
        pytest.param(build_emulated, SPLIT, marks=needs_nvcc),
    ],
)
def test_the_function_gives_the_gradient(model, builder, flags, tmp_path):
    x = np.random.default_rng(0).standard_normal((4, 6), np.float32)
    data = write_tensors(tmp_path / "x.safetensors", {"x": x})
    executable = builder(model, tmp_path / "train", *flags.split())
    actual = train(executable, "--data", data, "--steps", 1, "--lr", 0)

    w = actual.weights
    h = [np.floor(w["w"]) * np.float64(x)]
    for layer in range(2):
        h.append(np.sin(h[-1] * w[f"layers.{layer}.gain"]))
    g, expected = 1, {}
    for layer in (1, 0):
        name = f"layers.{layer}.gain"
        g = g * np.cos(h[layer] * w[name])
        expected[name] = (g * h[layer]).sum(0)
        g = np.clip(g * w[name], -0.5, 0.5)
    assert 0.5 in np.abs(g)
    assert_tensors_close(actual.gradients, expected | {"w": (g * x).sum(0)})
    assert_scalars_close(actual.losses, [h[-1].sum()])
    assert_scalars_close(evaluate(executable, actual.saved, data)["loss"], h[-1].sum())


MISUSES = """
  Tensor w = m.parameter("w", {{"d", 2}}, ones()), leaked;
  custom_gradient(w, w, [&](Tensor g) { return leaked = g; });
  int64_t misuse = m.integer("misuse", 0);
  if (misuse == 0) custom_gradient(w, {w, w}, [](Tensor g) { return std::vector{g}; });
  if (misuse == 1) custom_gradient(w, w, [](Tensor g) { return sum(g); });
  if (misuse == 2) custom_gradient(w, w > 0, [](Tensor g) { return g; });
  if (misuse == 3) sum(leaked);
  m.minimize(sum(w));"""


def test_misuses_are_reported_at_their_lines(tmp_path):
    model = write_model(tmp_path / "misused.cc", MISUSES)
    reasons = [
        "has 2 inputs, but its function returns 1",
        "sum or broadcast it to the input's shape",
        "must be f32",
        "made inside a custom gradient is used after it",
    ]
    for i, reason in enumerate(reasons):
        [error] = check(model, "--set", f"misuse={i}", status=1)["diagnostics"]
        assert reason in error["message"]
        assert f"misuse == {i}" in model.read_text().splitlines()[error["line"] - 1]
