"""Long sums and long unrolled models, against their values in numpy."""

import re

import numpy as np
import pytest
from support.commands import build, meshc, write_model
from support.compare import assert_scalars_close, assert_tensors_close
from support.training import train, write_tensors

# In floats, either mean would be off by a percent.
LONG_SUMS = """
  Dim many{"many", 1 << 20}, few{"few", 3};
  Tensor w = m.parameter("w", {few}, filled(0.1));
  Tensor down = mean(broadcast(w, {many, few}), many);
  Tensor along = mean(broadcast(w, {few, many}), many);
  m.minimize(sum(down + along));"""

# Position 17 is never read, and position 3 twice.
RECURRENCE = """
  Dim batch{"batch", 2}, time{"time", 40};
  Tensor x = m.input("x", {batch, time}) * m.parameter("w", {time}, ones());
  Tensor state = slice(x, time, 3, 1);
  std::vector<Tensor> states;
  for (int t = 0; t < time.size; ++t) {
    if (t != 17) state = 0.5 * state + slice(x, time, t, 1);
    states.push_back(state);
  }
  m.minimize(sum(square(concat(states, time))));"""

MANY_PARAMETERS = """
  Dim width{"width", 64};
  Tensor x = m.input("x", {width});
  for (int i = 0; i < 300; ++i) x = tanh(x * m.parameter("w" + std::to_string(i), {width}, ones()));
  m.minimize(sum(x));"""


@pytest.mark.parametrize("mesh", ["", "x:4"])
def test_a_long_sum_does_not_drift(tmp_path, mesh):
    model = write_model(tmp_path / "sums.cc", LONG_SUMS)
    executable = build(model, tmp_path / "train", "--mesh", mesh, "--layout", "many:x")
    training = train(executable, "--data", "synthetic", "--steps", 1)
    assert_scalars_close(training.losses, [0.6])
    assert_tensors_close(training.gradients, {"w": np.full(3, 2.0)})


def test_an_unrolled_recurrence(tmp_path):
    x = np.random.default_rng(0).standard_normal((2, 40)).astype(np.float32)
    # The states are linear in x, by this matrix.
    unit = np.eye(40)
    state, rows = unit[3], []
    for t in range(40):
        state = state if t == 17 else 0.5 * state + unit[t]
        rows.append(state)
    states = x @ np.array(rows).T

    executable = build(write_model(tmp_path / "recurrence.cc", RECURRENCE), tmp_path / "train")
    data = write_tensors(tmp_path / "x.safetensors", {"x": x})
    training = train(executable, "--data", data, "--no-shuffle", "--steps", 1)
    assert_scalars_close(training.losses, [np.square(states).sum()])
    assert_tensors_close(training.gradients, {"w": (2 * states @ np.array(rows) * x).sum(0)})


def test_a_step_that_is_too_long_for_one_function(tmp_path):
    model = write_model(tmp_path / "many.cc", MANY_PARAMETERS)
    flags = "--optimizer", "sgd", "--mesh", "x:2", "--layout", "width:x"
    assert "[&] {" in meshc("build", model, *flags, "--emit", "generate").stdout
    x = np.random.default_rng(0).standard_normal(64).astype(np.float32)
    data = write_tensors(tmp_path / "x.safetensors", {"x": x})
    training = train(build(model, tmp_path / "train", *flags), "--data", data, "--steps", 1)
    slope, y = x.astype(float), x.astype(float)
    for _ in range(300):
        y = np.tanh(y)
        slope *= 1 - y * y
    assert_scalars_close(training.losses, [y.sum()])
    assert_tensors_close({"w0": training.gradients["w0"]}, {"w0": slope})


def cuda_launches(model):
    source = meshc("build", model, "--target", "cuda", "--emit", "generate").stdout
    return [line for line in source.splitlines() if "device.launch(" in line]


def test_no_kernel_takes_more_pointers_than_any_gpu_allows(tmp_path):
    launches = cuda_launches(write_model(tmp_path / "many.cc", MANY_PARAMETERS))
    assert 0 < 8 * max(line.count("device.") - 1 for line in launches) <= 4096


def test_the_update_of_one_long_parameter_has_many_blocks(tmp_path):
    body = 'm.minimize(sum(square(m.parameter("w", {Dim{"width", 1 << 22}}, ones()))));'
    launches = cuda_launches(write_model(tmp_path / "wide.cc", body))
    [update] = [line for line in launches if "learning_rate" in line]
    assert int(re.search(r"Grid\{(\d+)", update)[1]) > 1000
