"""Momentum, Muon and a model's own optimizer take the steps of a loop in NumPy."""

import numpy as np
import pytest
from support.commands import build, meshc, run, write_model
from support.compare import assert_tensors_close
from support.training import initial_weights, read_metrics, read_weights, train
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

# Each parameter's gradient is the parameter less 1.
MODEL = """
  Dim batch = m.dim("batch", 4), layers{"layers", 2}, a{"a", 6}, b{"b", 2}, c{"c", 5};
  auto pull = [&](auto name, std::vector<Shape> axes) {
    return sum(square(m.packed_parameter(name, axes, normal(1)) - 1)) / 2;
  };
  Tensor x = 0 * m.input("x", {batch}) + pull("wide", {{c}, {a, b}}) + pull("vector", {{a}});
  x = m.stack(layers, x, [&](Tensor h) { return h + pull("{}.tall", {{a, b}, {c}}); });
  m.minimize(mean(x));"""
OWN = """
#include <meshc/optimizers.h>
MESHC_OPTIMIZER(signum, Update& u) {
  const Tensor momentum = u.setting("momentum", 0.9, "Of the gradient's average");
  clip_by_global_norm(u);
  for (const Update::Parameter& p : u.parameters)
    descend(u, p, sign(smooth(u, u.state(p, "average"), momentum, p.gradient)));
}
"""
RATE, MOMENTUM, STEPS = 0.1, 0.7, 3


def momentum(g, state, _step):
    state[0] = MOMENTUM * state[0] + g
    return state[0]


def signum(g, state, _step):
    state[0] = MOMENTUM * state[0] + (1 - MOMENTUM) * g
    return np.sign(state[0])


def muon(g, state, step):
    if g.ndim == 1:
        state[:] = 0.9 * state[0] + 0.1 * g, 0.999 * state[1] + 0.001 * g * g
        return state[0] / (1 - 0.9**step) / (np.sqrt(state[1] / (1 - 0.999**step)) + 1e-8)
    state[0] = MOMENTUM * state[0] + (1 - MOMENTUM) * g
    x = MOMENTUM * state[0] + (1 - MOMENTUM) * g
    u, s, v = np.linalg.svd(x / np.linalg.norm(x), full_matrices=False)
    for _ in range(5):
        s = 3.4445 * s - 4.775 * s**3 + 2.0315 * s**5
    return u * s @ v * max(1, g.shape[0] / g.shape[1]) ** 0.5


@pytest.fixture
def source(tmp_path):
    path = write_model(tmp_path / "pulled.cc", MODEL)
    path.write_text(path.read_text() + OWN)
    return path


@pytest.mark.parametrize(
    ("direction", "flags"),
    [
        (momentum, ""),
        (signum, "--mesh x:2 --layout batch:x --zero 1"),
        (muon, "--mesh x:2,y:2 --layout batch:x,a:y --zero 3"),
        (muon, "--mesh x:4,y:2 --layout batch:x,layers:y --zero 1"),
    ],
)
def test_steps_agree_with_numpy(source, direction, flags, tmp_path):
    executable = build(
        source, tmp_path / "train", "--optimizer", direction.__name__, *flags.split()
    )
    expected = {n: w.astype(float) for n, w in read_weights(initial_weights(executable)).items()}
    for weight in expected.values():
        state = [0, 0]
        for step in range(1, STEPS + 1):
            weight[...] -= RATE * direction(weight - 1, state, step)
    flags = "--steps", STEPS, "--lr", RATE, "--momentum", MOMENTUM, "--clip-norm", 0
    assert_tensors_close(train(executable, "--data", "synthetic", *flags).weights, expected)


def test_rates_and_decay_go_by_name(source, tmp_path):
    flags = "--optimizer sgd --mesh x:2,y:2 --layout batch:x,layers:y --zero 1 --lr-scale *=2"
    flags += " --lr-scale 1.*=3 --decay-scale vector=0.5 --decay-scale 0.tall=0"
    executable = build(source, tmp_path / "train", *flags.split())
    scales = {"wide": (2, 1), "vector": (2, 0.5), "0.tall": (2, 0), "1.tall": (3, 1)}
    expected = {
        name: w - RATE * scales[name][0] * (w - 1 + 0.2 * scales[name][1] * w)
        for name, w in read_weights(initial_weights(executable)).items()
    }
    flags = "--steps", 1, "--lr", RATE, "--weight-decay", 0.2, "--clip-norm", 0
    assert_tensors_close(train(executable, "--data", "synthetic", *flags).weights, expected)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--lr-scale tall=2", 1, "'tall' matches no trained parameter"),
        ("--lr-scale wide", 2, "takes PATTERN=FACTOR"),
        ("--lr-scale wide=-1", 2, "takes PATTERN=FACTOR"),
        ("--decay-scale wide=2 --optimizer signum", 1, "would ignore --decay-scale for 'wide'"),
    ],
)
def test_a_scale_without_effect_is_refused(source, flags, status, message):
    assert message in meshc("check", source, *flags.split(), status=status).stderr


def test_an_unknown_optimizer_is_refused(source):
    assert (
        "rowwise_adagrad, sgd, signum"
        in meshc("check", source, "--optimizer", "lion", status=2).stderr
    )


def test_tensorboard_reads_the_metrics_of_a_job_that_went_back(source, tmp_path):
    flags = "--data", "synthetic", "--eval-data", "synthetic", "--tensorboard", tmp_path / "runs"
    flags += "--metrics", tmp_path / "metrics.jsonl"
    executable = build(source, tmp_path / "train")
    run(executable, *flags, "--steps", 2, "--checkpoint-dir", tmp_path / "job")
    run(executable, *flags, "--steps", 200)
    run(executable, *flags, "--steps", 4, "--lr", 0.5, "--checkpoint-dir", tmp_path / "job")
    events = EventAccumulator(str(tmp_path / "runs")).Reload()
    *steps, last = read_metrics(tmp_path / "metrics.jsonl")
    for tag in "loss", "grad_norm", "lr":
        expected = [(line["step"], np.float32(line[tag])) for line in steps]
        assert [(event.step, event.value) for event in events.Scalars(tag)] == expected
    assert events.Scalars("eval/loss")[-1].value == np.float32(last["eval"]["loss"])
