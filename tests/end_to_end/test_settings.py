"""Weights and checkpoints are refused by a build whose settings change the mathematics."""

import numpy as np
import pytest
from support.commands import build, run, write_model
from support.training import read_metrics, write_tensors

BODY = """
  Dim batch = m.dim("batch", 4), layers{"layers", 2}, d{"d", 4}, heads = m.dim("heads", 2);
  Dim depth{"depth", d.size / heads.size};
  const bool is_tanh = m.choice("act", {"linear", "tanh"}) == "tanh";
  const double gain = m.setting("gain", 1), rate = m.setting("dropout", 0.1);
  const Initializer init = m.flag("uniform", false) ? uniform(0, 1) : normal(m.setting("init", 1));
  Tensor h = m.stack(layers, m.input("x", {batch, d}), [&](Tensor x) {
    x *= gain * m.parameter("w", {d}, init);
    return dropout(is_tanh ? tanh(x) : x, rate);
  });
  h = contract(h, m.packed_parameter("out", {{d}, {heads, depth}}, init), d);
  h = softmax(h, depth) + m.integer("offset", 0) + m.setting("pull", 0, training_key(""));
  m.metric("large", mean(cast(h > m.integer("cut", 3), DType::f32)));
  m.predict("h", h);
  m.minimize(m.flag("squared", true) ? mean(square(h)) : mean(h));"""
DATA = "--data", "synthetic"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("settings") / "settings.cc", BODY)


@pytest.fixture(scope="module")
def executable(model):
    return build(model, model.with_name("train"))


@pytest.fixture
def saved(executable, tmp_path):
    """The flags that resume a job, and those that start from its weights."""
    resume = "--checkpoint-dir", tmp_path / "saved"
    run(executable, *DATA, "--steps", 1, *resume, "--save", tmp_path / "weights")
    return (*resume, "--allow-changes"), ("--init", tmp_path / "weights")


def test_each_setting_of_the_loss_is_refused_by_name(model, saved, tmp_path):
    changes = "act=tanh,gain=0.5,heads=4,offset=2,squared=false"
    other = build(model, tmp_path / "other", "--set", changes)
    resumed, started = (run(other, *DATA, *flags, status=1).stderr for flags in saved)
    assert "act is linear there and tanh" in resumed
    assert "--set act=linear,gain=1,heads=2,offset=0,squared=true," in started


def test_other_settings_may_change(model, saved, tmp_path):
    changes = "batch=6,dropout=0,init=0.5,cut=7,pull=1"
    other = build(model, tmp_path / "other", "--set", changes, "--mesh", "x:2", "--layout", "d:x")
    for flags in saved:
        run(other, *DATA, "--steps", 2, *flags)


def test_predictions_need_weights(executable, saved, tmp_path):
    rows = write_tensors(tmp_path / "x.safetensors", {"x": np.ones((3, 4), np.float32)})
    flags = "--steps", 0, "--eval-data", rows
    predict = "--predict", tmp_path / "out.jsonl"
    assert "untrained" in run(executable, *flags).stderr
    assert "--init" in run(executable, *flags, *predict, status=1).stderr
    assert not predict[1].exists()

    kept = tmp_path / "kept"
    kept.write_text("shared")
    predict[1].symlink_to(kept)
    for weights in saved:
        run(executable, *flags, *predict, *weights)
    assert len(read_metrics(predict[1])) == 3
    assert kept.read_text() == "shared"
