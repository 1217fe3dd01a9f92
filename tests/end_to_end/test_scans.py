"""Scans compute what plain loops do, in C++ or in NumPy, under every strategy."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.commands import build, check, write_model
from support.compare import (
    assert_close_in_16_bits,
    assert_report_describes_run,
    assert_same_training,
    assert_scalars_close,
    assert_tensors_close,
)
from support.cuda import build_emulated, needs_nvcc
from support.evaluation import evaluate, near
from support.paths import CASES
from support.training import initial_weights, train, write_tensors

MODEL = CASES / "nested_loops.cc"
SPLIT = "--mesh data:2,model:2 --layout batch:data,hidden:model"
STAGES = "--mesh stage:2,data:2 --layout layers:stage,batch:data"
STEPS = "--data", "synthetic", "--steps", 3


def score(executable, weights):
    """Over two batches and part of a third."""
    file = executable.with_suffix(".safetensors")
    scores = evaluate(executable, weights, "synthetic", "--eval-rows", 19, "--predict", file)
    return scores, load_file(file)


@pytest.fixture(scope="module")
def unrolled(tmp_path_factory):
    results = {}
    for reverse in ("false", "true"):
        folder = tmp_path_factory.mktemp("unrolled")
        executable = build(MODEL, folder / "train", "--set", f"unrolled=true,reverse={reverse}")
        training = train(executable, *STEPS)
        results[reverse] = training, *score(executable, training.saved)
    return results


@pytest.mark.parametrize(
    ("reverse", "flags"),
    [
        ("false", ""),
        ("true", ""),
        ("false", f"{SPLIT} --zero 3 --recompute full"),
        ("true", f"{SPLIT} --zero 2 --microbatches 2 --recompute selective"),
        ("false", "--mesh model:4 --layout hidden:model --pad hidden"),
        ("false", f"{STAGES} --microbatches 4 --zero 1"),
    ],
)
def test_agrees_with_unrolled_loops(unrolled, reverse, flags, tmp_path):
    expected, scores, predictions = unrolled[reverse]
    flags = "--set", f"reverse={reverse}", *flags.split()
    executable = build(MODEL, tmp_path / "train", *flags)
    actual = train(executable, *STEPS)
    assert_same_training(actual, expected)
    assert_report_describes_run(check(MODEL, *flags), actual)
    own_scores, own_predictions = score(executable, actual.saved)
    assert own_scores == near(scores)
    assert_tensors_close(own_predictions, predictions)


def test_in_16_bits(unrolled, tmp_path):
    expected = unrolled["false"][0]
    actual = train(build(MODEL, tmp_path / "train", *SPLIT.split(), "--precision", "f16"), *STEPS)
    assert_close_in_16_bits(actual, expected.losses, expected.gradients)


@needs_nvcc
def test_emulated(unrolled, tmp_path):
    flags = "--set", "reverse=true", "--zero", 3, *SPLIT.split()
    executable = build_emulated(MODEL, tmp_path / "train", *flags)
    assert_same_training(train(executable, *STEPS), unrolled["true"][0])


def test_splitting_the_scanned_dimension_is_refused_with_a_fix():
    flags = "--mesh", "x:3,y:2", "--layout", "time:x,batch:y"
    [error] = check(MODEL, *flags, status=1)["diagnostics"]
    assert error["code"] == "split-axis"
    assert "each position of a scan waits for the one before" in error["notes"][0]
    assert error["fixes"][0]["args"] == ["--layout", "batch:y"]


def test_recomputation_saves_memory():
    flags = "--set", "batch=4096"
    peaks = [check(MODEL, *flags, "--recompute", how)["memory"]["peak"] for how in ("none", "full")]
    assert peaks[1] < 0.8 * peaks[0]


AROUND_A_STACK = """
  Dim time{"time", 5000}, layers{"layers", 2}, d{"d", 3};
  Tensor x = m.parameter("x", {d, time}, normal(1));
  Scanned all = m.scan(time, {constant(0, {d})}, {x}, [&](auto carried, auto inputs) {
    Tensor h = m.stack(layers, carried[0], [&](Tensor h) {
      return tanh(h * m.parameter("gain", {d}, uniform(-1, 1)) + inputs[0]);
    });
    return Scanned{{h}, {h}};
  });
  m.minimize(mean(square(all.outputs[0])) + sum(all.carried[0]));"""


def test_a_long_scan_around_a_stack(tmp_path):
    executable = build(write_model(tmp_path / "long.cc", AROUND_A_STACK), tmp_path / "train")
    actual = train(executable, "--steps", 1, "--lr", 0)
    weights = {name: np.float64(w) for name, w in actual.weights.items()}

    def loss(w):
        h, squares = 0, 0
        for x in w["x"].T:
            h = np.tanh(np.tanh(h * w["layers.0.gain"] + x) * w["layers.1.gain"] + x)
            squares += np.square(h).mean()
        return squares / 5000 + h.sum()

    assert_scalars_close(actual.losses, [loss(weights)])
    for name, gradient in actual.gradients.items():
        step = 1e-6 * np.sign(gradient)
        up, down = (loss(weights | {name: weights[name] + d}) for d in (step, -step))
        assert_scalars_close(np.abs(gradient).sum(), (up - down) / 2e-6, name)


# The gradient of `ones` is its masks.
MASKS = """
  Dim outer{"outer", 3}, inner{"inner", 4}, layers{"layers", 2}, d{"d", 64};
  Tensor total = m.stack(layers, constant(0), [&](Tensor total) {
    Tensor x = m.parameter("ones", {outer, inner, d}, ones());
    return m.scan(outer, {total}, {x}, [&](auto carried, auto rows) {
      return m.scan(inner, carried, rows, [&](auto sums, auto row) {
        return Scanned{{sums[0] + sum(dropout(row[0], 0.5))}};
      });
    }).carried[0];
  });
  m.minimize(total);"""


def test_dropout_differs_by_position_and_not_by_mesh(tmp_path):
    model = write_model(tmp_path / "masks.cc", MASKS)
    one = train(build(model, tmp_path / "one"), "--steps", 1)
    masks = np.reshape(list(one.gradients.values()), (-1, 64))
    assert set(masks.flat) == {0, 2}
    assert len(np.unique(masks, axis=0)) == 24
    assert one.losses == [masks.sum()]
    flags = "--mesh", "x:2,stage:2", "--layout", "d:x,layers:stage", "--recompute", "full"
    assert_same_training(train(build(model, tmp_path / "split", *flags), "--steps", 1), one)


# No row changes `gain`, so its matrix's gradient is taken after the last microbatch.
SHARED_BY_ALL_ROWS = """
  Dim batch = m.dim("batch", 4), time{"time", 3}, d{"d", 5}, wide{"wide", 7}, rows{"rows", 2};
  Tensor x = m.input("x", {batch, d}), first = m.parameter("first", {d}, normal(1));
  m.minimize(mean(square(m.scan(time, {x, first}, {}, [&](auto carried, auto) {
    Tensor table = carried[1] * m.parameter("rows", {rows, d}, normal(1));
    Tensor z = gelu_tanh(contract(table, m.parameter("w", {d, wide}, normal(1)), d));
    Tensor gain = sin(carried[1] + mean(z));
    return Scanned{{tanh(carried[0] * gain * carried[1]), gain}};
  }).carried[0])));"""


def test_microbatches_and_a_recurrence_that_all_rows_share(tmp_path):
    model = write_model(tmp_path / "shared.cc", SHARED_BY_ALL_ROWS)
    whole, parts = (
        train(build(model, tmp_path / f"train{count}", "--microbatches", count), *STEPS)
        for count in (1, 2)
    )
    assert_same_training(parts, whole)


ALONG_THE_BATCH = """
  Dim batch = m.dim("batch", 4);
  Tensor x = m.input("x", {batch}) * m.parameter("w", {}, ones());
  m.minimize(m.scan(batch, {constant(0)}, {x}, [&](auto carried, auto inputs) {
    return Scanned{{0.5 * carried[0] + inputs[0]}};
  }).carried[0]);"""


def test_a_scan_along_the_batch_is_evaluated_batch_by_batch(tmp_path):
    executable = build(write_model(tmp_path / "rows.cc", ALONG_THE_BATCH), tmp_path / "train")
    x = np.arange(8, dtype=np.float32)
    data = write_tensors(tmp_path / "data.safetensors", {"x": x})
    scores = evaluate(executable, initial_weights(executable), data)
    assert_scalars_close(scores["loss"], (x.reshape(2, 4) @ 0.5 ** np.arange(3, -1, -1)).mean())


MISUSES = """
  Dim t{"t", 2}, d{"d", 3};
  Tensor x = m.parameter("x", {t, d}, ones()), h = constant(0, {d}), leaked;
  auto same = [](auto carried, auto) { return Scanned{carried}; };
  int64_t misuse = m.integer("misuse", 0);
  if (misuse == 0) m.scan(t, {x}, {}, same);
  if (misuse == 1) m.scan(t, {h}, {h}, same);
  if (misuse == 2) m.scan(t, {h}, {x}, [&](auto, auto) { return Scanned{}; });
  if (misuse == 3) m.scan(t, {h}, {x}, [&](auto, auto in) { return Scanned{{sum(in[0])}}; });
  if (misuse == 4) m.scan(t, {h}, {}, [&](auto, auto) { return Scanned{{sum(x, t)}}; });
  if (misuse == 5) m.scan(t, {h}, {}, [&](auto c, auto) { return m.scan(t, c, {}, same); });
  if (misuse == 6) m.scan(t, {h}, {}, [&](auto c, auto) { m.minimize(sum(h)); return Scanned{c}; });
  m.scan(t, {}, {x}, [&](auto, auto in) { leaked = in[0]; return Scanned{}; });
  if (misuse == 7) sum(leaked);
  m.minimize(sum(x));"""


def test_misuses_are_reported_at_their_lines(tmp_path):
    model = write_model(tmp_path / "misused.cc", MISUSES)
    reasons = [
        "give that as an input",
        "has no dimension t",
        "takes 1 carried tensors but returns 0",
        "each position must return the shape that it takes",
        "a tensor inside the scan has its dimension t",
        "runs along t inside a scan that does too",
        "minimize is called inside a scan",
        "made inside a scan is used after it",
    ]
    for i, reason in enumerate(reasons):
        [error] = check(model, "--set", f"misuse={i}", status=1)["diagnostics"]
        assert reason in error["message"]
        assert f"misuse == {i}" in model.read_text().splitlines()[error["line"] - 1]
