"""State and batch norm, against NumPy on one device, and against one device under each strategy."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.commands import build, check, run, write_model
from support.compare import (
    NARROW_TENSOR_TOLERANCE,
    assert_report_describes_run,
    assert_same_training,
    assert_scalars_close,
    assert_tensors_close,
    assert_tensors_identical,
)
from support.cuda import build_emulated, needs_nvcc
from support.evaluation import evaluate
from support.paths import CASES
from support.training import (
    initial_weights,
    read_metrics,
    read_weights,
    train,
    write_tensors,
    write_weights,
)

MODEL = CASES / "normalized.cc"
SPLIT = "--mesh data:2,model:2 --layout batch:data,channels:model"
STAGES = "--mesh stage:2,data:2 --layout layers:stage,batch:data"
STEPS = "--data", "synthetic", "--steps", 3, "--lr", 0.1
SGD = "--optimizer", "sgd"


def forward(weights, x, is_training):
    """The model's output, as [rows, pixels, channels], and its next state."""
    w, state = {name: np.float64(value) for name, value in weights.items()}, {}

    def norm(name, h):
        center, variance = w[f"{name}.running_mean"], w[f"{name}.running_var"]
        state[f"{name}.running_mean"] = 0.9 * center + 0.1 * h.mean((0, 1))
        state[f"{name}.running_var"] = 0.9 * variance + 0.1 * h.var((0, 1), ddof=1)
        state[f"{name}.num_batches_tracked"] = w[f"{name}.num_batches_tracked"] + 1
        if is_training:
            center, variance = h.mean((0, 1)), h.var((0, 1))
        return (h - center) / np.sqrt(variance + 1e-5) * w[f"{name}.weight"] + w[f"{name}.bias"]

    h = norm("first", np.einsum("bfp,cf->bpc", x, w["stem.weight"]))
    for layer in ("layers.0", "layers.1", "layers.2"):
        gain, level = w[f"{layer}.gain"], w[f"{layer}.level"]
        state |= {f"{layer}.level": 0.5 * level + h.mean((0, 1)), f"{layer}.last_gain": gain}
        h = np.tanh(norm(f"{layer}.norm", h * gain) + 0.1 * level)
    return h, state | {"steps": w["steps"] + 1}


def loss_of(weights, data, is_training):
    top, _ = forward(weights, data["x"], is_training)
    return np.mean(np.square(top - data["target"].transpose(0, 2, 1)))


def draw_data(rows):
    draw = np.random.default_rng(rows).standard_normal
    return {"x": 1 + draw((rows, 4, 5), np.float32), "target": draw((rows, 6, 5), np.float32)}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return build(MODEL, tmp_path_factory.mktemp("plain") / "train", *SGD)


@pytest.fixture(scope="module")
def expected(plain):
    return train(plain, *STEPS)


def test_a_step_is_numpys(plain, expected, tmp_path):
    data, weights = draw_data(8), expected.weights
    file = write_tensors(tmp_path / "data.safetensors", data)
    actual = train(plain, "--init", expected.saved, "--data", file, "--no-shuffle", "--steps", 1)
    assert_scalars_close(actual.losses, [loss_of(weights, data, is_training=True)])
    _, state = forward(weights, data["x"], is_training=True)
    assert_tensors_close({name: actual.weights[name] for name in state}, state)

    def slope(name, entry):
        nudge = np.zeros(weights[name].shape)
        nudge[entry] = 1e-6
        up, down = (
            loss_of(weights | {name: weights[name] + d}, data, True) for d in (nudge, -nudge)
        )
        return (up - down) / 2e-6

    slopes = {
        name: np.reshape([slope(name, entry) for entry in np.ndindex(w.shape)], w.shape)
        for name, w in weights.items()
        if name not in state
    }
    assert_tensors_close(actual.gradients, slopes)


def test_evaluation_and_prediction_read_the_state_and_leave_it(plain, expected, tmp_path):
    data = draw_data(11)
    file = write_tensors(tmp_path / "data.safetensors", data)
    scores = evaluate(plain, expected.saved, file)
    assert_scalars_close(scores["loss"], loss_of(expected.weights, data, is_training=False))
    predictor, output = (
        build(MODEL, tmp_path / "predict", "--for", "predict"),
        tmp_path / "top.safetensors",
    )
    run(predictor, "--init", expected.saved, "--data", file, "--predict", output)
    top, _ = forward(expected.weights, data["x"], is_training=False)
    assert_tensors_close({"top": load_file(output)["top"]}, {"top": top})
    watched = *STEPS, "--eval-data", file, "--eval-every", 1, "--save", tmp_path / "watched"
    run(plain, *watched)
    assert_tensors_identical(read_weights(tmp_path / "watched"), expected.weights)


def test_resumes_bit_for_bit(plain, tmp_path):
    flags = "--data", "synthetic", "--schedule", "constant"
    whole = train(plain, *flags, "--steps", 4)
    run(plain, *flags, "--steps", 2, "--checkpoint-dir", tmp_path / "saved")
    run(
        plain,
        *flags,
        "--steps",
        4,
        "--checkpoint-dir",
        tmp_path / "saved",
        "--save",
        tmp_path / "end",
    )
    assert_tensors_identical(read_weights(tmp_path / "end"), whole.weights)
    assert whole.weights["steps"] == 4


def test_the_batch_counter_may_be_an_integer_or_absent(plain, expected, tmp_path):
    given = {name: w for name, w in expected.weights.items() if "num_batches" not in name}
    given["first.num_batches_tracked"] = np.array(70_001, np.int64)
    flags = "--init", write_weights(tmp_path / "given", given), "--save", tmp_path / "saved"
    assert "num_batches" not in run(plain, *flags, *STEPS, "--save-precision", "f16").stderr
    saved = read_weights(tmp_path / "saved")
    assert saved["first.num_batches_tracked"] == 70_004
    assert saved["layers.1.norm.num_batches_tracked"] == 3


@pytest.mark.parametrize(
    "flags",
    [
        f"{SPLIT} --zero 3 --recompute full",
        f"{STAGES} --zero 1 --recompute selective",
        "--mesh x:3,y:4 --layout batch:x,channels:y --pad batch,channels",
    ],
)
def test_no_strategy_changes_it(expected, flags, tmp_path):
    actual = train(build(MODEL, tmp_path / "train", *SGD, *flags.split()), *STEPS)
    assert_same_training(actual, expected)
    assert_tensors_close(actual.weights, expected.weights)
    if "stage" not in flags:
        assert_report_describes_run(check(MODEL, *SGD, *flags.split()), actual)


@needs_nvcc
def test_emulated(expected, tmp_path):
    executable = build_emulated(MODEL, tmp_path / "train", *SGD, *SPLIT.split(), "--zero", 3)
    actual = train(executable, *STEPS)
    assert_same_training(actual, expected)
    assert_tensors_close(actual.weights, expected.weights)


def test_microbatches_update_state_as_the_whole_batch_does(tmp_path):
    flags = *SGD, "--set", "norms=false"
    whole = train(build(MODEL, tmp_path / "whole", *flags), *STEPS)
    parts = train(
        build(MODEL, tmp_path / "parts", *flags, *STAGES.split(), "--microbatches", 2), *STEPS
    )
    assert_same_training(parts, whole)
    assert_tensors_close(parts.weights, whole.weights)


def test_batch_norm_refuses_microbatches():
    [error] = check(MODEL, "--microbatches", 2, status=1)["diagnostics"]
    assert error["code"] == "inseparable"
    assert "batch_norm(" in MODEL.read_text().splitlines()[error["line"] - 1]
    assert error["fixes"][0]["args"] == ["--microbatches", "1"]


def test_a_step_that_overflows_assigns_nothing(expected, tmp_path):
    flags = *SGD, "--precision", "f16", "--set", "weight=1000"
    executable, metrics = build(MODEL, tmp_path / "train", *flags), tmp_path / "metrics.jsonl"
    start = read_weights(initial_weights(executable))
    data = draw_data(8)
    file = write_tensors(tmp_path / "data.safetensors", data)
    run(executable, "--data", file, "--steps", 1, "--metrics", metrics, "--save", tmp_path / "end")
    assert read_metrics(metrics)[0]["loss_scale"] < 2**15
    _, state = forward(start, data["x"], is_training=True)
    actual = read_weights(tmp_path / "end")
    assert_tensors_close({name: actual[name] for name in state}, state, NARROW_TENSOR_TOLERANCE)


def test_frozen_statistics_normalize_in_training(expected, tmp_path):
    flags = "--freeze", "*.running_*", "--microbatches", 2
    data = draw_data(8)
    file = write_tensors(tmp_path / "data.safetensors", data)
    executable = build(MODEL, tmp_path / "train", *flags)
    actual = train(executable, "--init", expected.saved, "--data", file, "--steps", 1)
    assert_scalars_close(actual.losses, [loss_of(expected.weights, data, is_training=False)])
    frozen = {name: w for name, w in expected.weights.items() if ".running_" in name}
    assert_tensors_identical({name: actual.weights[name] for name in frozen}, frozen)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (("--lora", 2), "the state 'first.running_mean', which an adapter cannot hold"),
        (("--freeze", "layers.0.*"), "names only some layers of the state"),
    ],
)
def test_fine_tuning_that_would_lose_state_is_refused(flags, reason):
    [error] = check(MODEL, *flags, status=1)["diagnostics"]
    assert reason in error["message"]


def test_an_adapter_trains_beside_frozen_state(expected, tmp_path):
    patterns = "*.running_*", "*.level", "*.last_gain", "steps"
    flags = [word for pattern in patterns for word in ("--freeze", pattern)]
    executable = build(MODEL, tmp_path / "train", "--lora", 2, *flags)
    run(executable, "--init", expected.saved, *STEPS, "--merge", "--save", tmp_path / "merged")
    merged = read_weights(tmp_path / "merged")
    changed = [name for name, w in expected.weights.items() if not np.array_equal(merged[name], w)]
    assert changed == ["stem.weight"]


def test_a_large_mean_costs_no_accuracy(plain, expected, tmp_path):
    data = draw_data(8)
    data["x"] = np.round(16 * data["x"]) / 16 + np.float32(4096)
    weights = expected.weights | {"stem.weight": np.eye(6, 4, dtype=np.float32)}
    file = write_tensors(tmp_path / "data.safetensors", data)
    actual = train(
        plain, "--init", write_weights(tmp_path / "w", weights), "--data", file, "--steps", 1
    )
    _, state = forward(weights, data["x"], is_training=True)
    assert_scalars_close(actual.weights["first.running_var"], state["first.running_var"])


MISUSES = """
  Dim d{"d", 2}, other{"other", 3};
  Tensor w = m.parameter("w", {d}, ones()), s = m.state("s", {d}, zeros());
  int64_t misuse = m.integer("misuse", 0);
  if (misuse == 0) m.assign(w, s);
  if (misuse == 1) { m.assign(s, w); m.assign(s, w); }
  if (misuse == 2) m.assign(s, w * constant(1, {other}));
  if (misuse == 3) m.stack(other, w, [&](Tensor x) { m.assign(s, x); return x; });
  if (misuse == 4) m.scan(other, {w}, {}, [&](auto c, auto) { m.assign(s, w); return Scanned{c}; });
  if (misuse == 5) m.state("w", {d}, zeros());
  m.minimize(sum(w));"""


def test_misuses_are_reported_at_their_lines(tmp_path):
    model = write_model(tmp_path / "misused.cc", MISUSES)
    reasons = [
        "takes a result of m.state",
        "assigned twice",
        "reduce that with mean or sum",
        "assigned inside a stack",
        "assigned inside a scan",
        "already a parameter or state named 'w'",
    ]
    for i, reason in enumerate(reasons):
        [error] = check(model, "--set", f"misuse={i}", status=1)["diagnostics"]
        assert reason in error["message"]
        assert f"misuse == {i}" in model.read_text().splitlines()[error["line"] - 1]
