"""bf16 and f16 round where the manual says, and train as f32 does."""

import numpy as np
import pytest
from support.commands import build, check, run, write_model
from support.compare import assert_report_describes_run, assert_tensors_close
from support.reference import MESHES, MODEL, assert_near_reference, train_like_reference
from support.training import read_metrics, train, write_tensors, write_weights

LINEAR = """
  Dim batch{"batch", 24}, in{"in", 19}, out{"out", 21};
  Tensor y = einsum(m.input("x", {batch, in}), m.parameter("w", {in, out}, zeros()), {batch, out});
  m.minimize(sum(y * m.input("pull", {batch, out})));"""


def to_bf16(x):
    """To the nearest, and to the even one of two."""
    fraction, exponent = np.frexp(x.astype(float))
    return np.ldexp(np.round(fraction * 256) / 256, exponent)


ROUNDINGS = {"bf16": to_bf16, "f16": lambda x: x.astype(np.float16).astype(float)}


@pytest.fixture(scope="module", params=ROUNDINGS)
def linear(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("linear")
    flags = "--precision", request.param, "--optimizer", "sgd"
    return request.param, build(write_model(folder / "linear.cc", LINEAR), folder / "train", *flags)


def linear_case(folder, pull_scale):
    rng = np.random.default_rng(0)
    x, w, pull = (rng.standard_normal(s, np.float32) for s in [(24, 19), (19, 21), (24, 21)])
    pull *= pull_scale
    data = write_tensors(folder / "data.safetensors", {"x": x, "pull": pull})
    initial = write_weights(folder / "initial", {"w": w})
    return x, w, pull, ("--data", data, "--init", initial, "--no-shuffle", "--steps", 1)


@pytest.mark.parametrize("pull_scale", [1e-8, 0.1, 1000], ids=["tiny", "usual", "overflowing"])
def test_products_round_operands_and_results_but_not_gradients(linear, pull_scale, tmp_path):
    """Without a loss scale, f16 holds neither the tiny cotangents nor, with one, the large ones."""
    precision, executable = linear
    rounded = ROUNDINGS[precision]
    x, w, pull, flags = linear_case(tmp_path, pull_scale)
    training = train(executable, *flags)
    terms = rounded(rounded(x) @ rounded(w)) * pull
    assert training.losses == [pytest.approx(terms.sum(), abs=1e-6 * np.abs(terms).sum())]
    scale = 2.0 ** -np.round(np.log2(pull_scale))
    assert_tensors_close(
        {"w": training.gradients["w"] * scale}, {"w": rounded(x).T @ rounded(pull * scale)}
    )


def test_only_f16_lowers_its_scale_until_the_step_fits(linear, tmp_path):
    precision, executable = linear
    _, _, pull, flags = linear_case(tmp_path, 1000)
    run(executable, *flags, "--metrics", tmp_path / "metrics")
    [step] = read_metrics(tmp_path / "metrics")
    largest_that_fits = 2 ** np.floor(np.log2(65504 / np.abs(pull).max()))
    assert step.get("loss_scale") == (largest_that_fits if precision == "f16" else None)


@pytest.mark.parametrize(
    ("mesh", "precision", "travel"),
    [
        ("one-device", "bf16", "f32"),
        ("batch-and-model", "bf16", "bf16"),
        ("batch-and-model", "f16", "f32"),
        ("width-and-keys", "f16", "f16"),
        ("residual", "bf16", "f32"),
        ("batch", "f32", "f16"),
    ],
)
def test_stays_near_the_reference(gpt2, mesh, precision, travel):
    flags = *MODEL, *MESHES[mesh], "--precision", precision, "--reduce-precision", travel
    training = train_like_reference(gpt2(*flags), "adamw")
    assert_near_reference(training, "adamw")
    assert_report_describes_run(check("gpt2", *flags), training)


def bytes_by_axis(*flags):
    report = check("gpt2", "--set", "vocab=50304", "--mesh", "batch:2,model:2", *flags)
    return [
        sum(call["bytes"] * call["count"] for call in report["collectives"] if call["axes"] == [a])
        for a in ("batch", "model")
    ]


def test_activations_and_gradients_travel_in_their_own_precisions():
    gradients, activations = bytes_by_axis()
    assert bytes_by_axis("--reduce-precision", "bf16") == pytest.approx(
        [gradients / 2, activations], rel=1e-6
    )
    assert bytes_by_axis("--precision", "bf16") == pytest.approx(
        [gradients, activations / 2], rel=1e-3
    )


def test_master_weights_count_as_the_optimizers():
    report = check("gpt2", "--precision", "bf16", "--target", "cuda")
    kinds = [report["memory"][kind] for kind in ("parameters", "gradients", "optimizer")]
    assert np.array(kinds) / report["parameters"] == pytest.approx([2, 4, 12], rel=0.01)


def test_partial_sums_in_16_bits_are_added_before_they_are_sent(tmp_path):
    body = """
      Dim batch{"batch", 8}, in{"in", 16}, out{"out", 4};
      Tensor x = m.input("x", {batch, in});
      auto project = [&](const char* name) {
        return contract(x, m.parameter(name, {in, out}, normal(1)), in);
      };
      m.minimize(sum(tanh(project("a") + project("b") + project("c"))));"""
    flags = "--mesh", "x:2", "--layout", "in:x", "--precision", "bf16"
    report = check(write_model(tmp_path / "three.cc", body), *flags)
    large = [call for call in report["collectives"] if call["elements"] > 1]
    assert [(call["bytes"], call["count"]) for call in large] == [(8 * 4 * 2, 1)]
