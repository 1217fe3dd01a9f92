"""A parameter that no gradient reaches keeps its value, and costs no gradient or state."""

import shutil

import numpy as np
from safetensors.numpy import load_file
from support.commands import build, check, run, write_model
from support.paths import CASES, FIXTURES
from support.training import train

DECAYING = "--data", "synthetic", "--lr", 1e-2, "--weight-decay", 0.1


def test_a_frozen_matrix_does_not_decay(tmp_path):
    executable = build(CASES / "frozen.cc", tmp_path / "train")
    state = tmp_path / "state"
    job = train(executable, *DECAYING, "--steps", 200, "--checkpoint-dir", state)
    assert (job.weights["ref"] == 1).all()
    assert job.weights["w"].min() > 0.5
    assert set(job.gradients) == {"w"}
    assert set(load_file(state / "step-00000200/optimizer.safetensors")) == {"m/w", "v/w"}

    # Release 0.1.0 kept state for `ref`.
    released = shutil.copytree(FIXTURES / "frozen-checkpoint-1", tmp_path / "released")
    saved = load_file(released / "step-00000002/model.safetensors")
    assert "m/ref" in load_file(released / "step-00000002/optimizer.safetensors")
    resumed = train(executable, *DECAYING, "--steps", 4, "--checkpoint-dir", released)
    assert np.array_equal(resumed.weights["ref"], saved["ref"])
    assert not np.array_equal(resumed.weights["w"], saved["w"])


UNREACHED = """
  Dim batch = m.dim("batch", 4), d{"d", 2}, e{"e", 2}, layers{"layers", 2};
  auto matrix = [&](const char* name) { return sum(m.parameter(name, {d, e}, ones()), e); };
  Tensor x = m.input("x", {batch, d}), base = matrix("base");
  x *= THAWED ? base : stop_gradient(base);
  x = where(matrix("compared") > 0, x, 0) * floor(matrix("floored"));
  matrix("unused");
  auto c = m.stack(layers, {x, x}, [&](std::vector<Tensor> c) {
    return std::vector{tanh(c[0] * matrix("trained")), c[1] * matrix("reported")};
  });
  m.metric("reported", mean(c[1]));
  m.minimize(mean(square(c[0])));
"""


def test_every_way_of_not_being_reached_and_thawing(tmp_path):
    def built(thawed):
        model = write_model(tmp_path / "unreached.cc", UNREACHED.replace("THAWED", thawed))
        flags = "--mesh", "x:2", "--layout", "batch:x", "--zero", 3, "--microbatches", 2
        return model, build(model, tmp_path / "train", *flags)

    model, executable = built("false")
    memory = check(model)["memory"]
    assert memory["optimizer"] == 2 * memory["gradients"] < 2 * memory["parameters"]
    state = "--checkpoint-dir", tmp_path / "state"
    job = train(executable, *DECAYING, "--steps", 2, *state)
    trained = {"layers.0.trained", "layers.1.trained"}
    assert {name for name, value in job.weights.items() if (value != 1).any()} == trained
    assert set(job.gradients) == trained

    run(built("true")[1], *DECAYING, "--steps", 4, *state)
    assert (load_file(tmp_path / "state/step-00000004/model.safetensors")["base"] != 1).all()
