"""An executable built with --for predict holds nothing of training, and predicts alike."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.cases import Case
from support.commands import build, check, meshc, run, write_model
from support.compare import assert_tensors_close, assert_tensors_identical
from support.cuda import build_emulated, needs_nvcc
from support.launchers import MPIRUN
from support.training import write_tensors, write_weights

PREDICT = "--for", "predict"
PIPELINE = "--mesh", "batch:2,stage:2", "--layout", "batch:batch,layers:stage"

NO_LOSS = """
  Dim batch = m.dim("batch", 4), io{"io", 6}, hidden{"hidden", 10};
  Tensor x = m.input("x", {batch, io});
  Tensor y = tanh(contract(x, m.parameter("step", {io, hidden}, normal(1)), io));
  m.parameter("unread", {io, hidden}, normal(1));
  m.predict("y", y);"""


def predict(executable, weights, data, *flags, launcher=()):
    file = executable.with_suffix(".safetensors")
    run(*launcher, executable, "--init", weights, "--eval-data", data, "--predict", file, *flags)
    return load_file(file)


def predict_with_training_build(case, model, folder, *flags):
    executable = build(model, folder / "train", *case.flags, *flags)
    return predict(executable, case.folder, case.batch, "--steps", 0)


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("gpt2", ("--eval-batch", 5)),
        ("gpt2", (*PIPELINE, "--precision", "bf16")),
        ("bert", ("--mesh", "batch:2,model:2", "--zero", 3, "--eval-batch", 10)),
        ("t5", ("--mesh", "model:2", "--precision", "f16")),
    ],
)
def test_predicts_as_a_training_build_does(model, flags, tmp_path):
    case = Case(model)
    expected = predict_with_training_build(case, model, tmp_path, *flags)
    executable = build(model, tmp_path / "predict", *case.flags, *flags, *PREDICT)
    assert_tensors_identical(predict(executable, case.folder, case.batch), expected)
    report = check(model, *case.flags, *flags, *PREDICT)
    assert report["diagnostics"] == []
    assert report["memory"]["gradients"] == report["memory"]["optimizer"] == 0
    assert report["memory"]["peak"] < check(model, *case.flags, *flags)["memory"]["peak"]


def test_under_a_launcher(tmp_path):
    case, mesh = Case("gpt2"), ("--mesh", "batch:2,model:2")
    executable = build("gpt2", tmp_path / "predict", *case.flags, *mesh, *PREDICT)
    actual = predict(executable, case.folder, case.batch, launcher=(*MPIRUN, "-np", 4))
    assert_tensors_identical(actual, predict_with_training_build(case, "gpt2", tmp_path, *mesh))


@pytest.mark.parametrize("builder", [build, pytest.param(build_emulated, marks=needs_nvcc)])
def test_a_model_without_a_loss(builder, tmp_path):
    model = write_model(tmp_path / "encoder.cc", NO_LOSS)
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((9, 6), np.float32), rng.standard_normal((6, 10), np.float32)
    flags = "--mesh", "x:2,y:2", "--layout", "batch:x,io:y", *PREDICT
    executable = builder(model, tmp_path / "predict", *flags)
    weights = write_weights(tmp_path / "weights", {"step": w})
    actual = predict(executable, weights, write_tensors(tmp_path / "x.safetensors", {"x": x}))
    assert_tensors_close(actual, {"row": np.arange(9), "y": np.tanh(x @ w)})
    assert check(model, *PREDICT)["parameters"] == w.size


@pytest.mark.parametrize(
    ("body", "flags", "remedy"),
    [
        (NO_LOSS, (), "or give --for predict"),
        ('m.minimize(sum(m.parameter("w", {}, zeros())));', PREDICT, "with m.predict("),
    ],
)
def test_a_model_that_cannot_serve_the_purpose(body, flags, remedy, tmp_path):
    [error] = check(write_model(tmp_path / "lacking.cc", body), *flags, status=1)["diagnostics"]
    assert remedy in error["message"]


@pytest.mark.parametrize(
    "option",
    [
        "--zero=1",
        "--microbatches=2",
        "--recompute=full",
        "--optimizer=sgd",
        "--reduce-precision=f16",
    ],
)
def test_an_option_of_training_is_reported_and_changes_nothing(option):
    flags = "gpt2", "--devices", 2, *PREDICT
    report, plain = check(*flags, option), check(*flags)
    [warning] = report["diagnostics"]
    assert (warning["code"], warning["severity"]) == ("idle-strategy", "warning")
    assert (report["memory"], report["collectives"]) == (plain["memory"], plain["collectives"])


def test_only_its_own_batch_has_to_fit_the_mesh():
    flags = "gpt2", "--devices", 3, "--set", "batch=8", *PREDICT, "--eval-batch"
    assert check(*flags, 6)["ok"]
    [error] = check(*flags, 7, status=1)["diagnostics"]
    assert any("7 (from --eval-batch)" in note for note in error["notes"])
    assert ["--eval-batch", "9"] in [fix["args"] for fix in error["fixes"]]


def test_a_plan_builds_without_warnings():
    flags = "gpt2", "--set", "layers=2,batch=16", "--hardware", "h100", *PREDICT
    plans = json.loads(meshc("plan", *flags, "--devices", 4, "--format", "json").stdout)["plans"]
    assert plans
    for plan in plans:
        estimate = check(*flags, *plan["args"], "--strict")["estimate"]
        assert 0 < estimate["mfu"] < 1


def test_report_and_manifest(tmp_path):
    meshc("report", "gpt2", "--set", "layers=2", *PIPELINE, *PREDICT, "-o", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert '"state"' not in page.split('"tensors":')[1][:20000]
    assert "Receive of the forward pass" in page
    assert "Backward, " not in page
    manifest = tmp_path / "layouts.toml"
    manifest.write_text('[[check]]\nmodel = "gpt2"\nfor = "predict"\nmemory-limit = "3GiB"\n')
    meshc("check", manifest)
    meshc("check", "gpt2", "--memory-limit", "3GiB", status=1)


def test_verify_compares_the_predictions(tmp_path):
    model = write_model(tmp_path / "encoder.cc", NO_LOSS + 'm.predict("id", argmax(y, hidden));')
    result = meshc("verify", model, "--mesh", "x:2", "--layout", "io:x", *PREDICT)
    assert "the predictions agree" in result.stdout
