"""Scans inside scans compute what the same loops do when C++ unrolls them, under every strategy."""

import json

import pytest
from safetensors.numpy import load_file
from support.commands import run
from support.compare import (
    assert_close_in_16_bits,
    assert_report_describes_run,
    assert_same_training,
    assert_tensors_close,
)
from support.cuda import needs_nvcc
from support.evaluation import evaluate, near
from support.paths import MESHC, ROOT
from support.training import train

COMPILER = MESHC.parents[1] / "tests/meshc-with-nested-loops"
SPLIT = "--mesh data:2,model:2 --layout batch:data,hidden:model"
STAGES = "--mesh stage:2,data:2 --layout layers:stage,batch:data"
STEPS = "--data", "synthetic", "--steps", 3


def build(executable, *flags):
    run(COMPILER, "build", "recurrent", *flags, "-o", executable)
    return executable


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
        executable = build(folder / "train", "--set", f"unrolled=true,reverse={reverse}")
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
    executable = build(tmp_path / "train", *flags)
    actual = train(executable, *STEPS)
    assert_same_training(actual, expected)
    report = run(COMPILER, "check", "recurrent", *flags, "--format", "json").stdout
    assert_report_describes_run(json.loads(report), actual)
    own_scores, own_predictions = score(executable, actual.saved)
    assert own_scores == near(scores)
    assert_tensors_close(own_predictions, predictions)


def test_in_16_bits(unrolled, tmp_path):
    expected = unrolled["false"][0]
    actual = train(build(tmp_path / "train", *SPLIT.split(), "--precision", "f16"), *STEPS)
    assert_close_in_16_bits(actual, expected.losses, expected.gradients)


@needs_nvcc
def test_emulated(unrolled, tmp_path):
    flags = "--set", "reverse=true", "--target", "cuda", "--emit", "bundle", "--zero", 3
    bundle = build(tmp_path / "bundle", *SPLIT.split(), *flags)
    run(ROOT / "tests/emulator/build", bundle, "-o", tmp_path / "train")
    assert_same_training(train(tmp_path / "train", *STEPS), unrolled["true"][0])


def test_only_layers_become_a_pipeline():
    flags = "--mesh", "x:3", "--layout", "time:x"
    result = run(COMPILER, "check", "recurrent", *flags, status=1)
    assert "can't scan along split axis" in result.stdout + result.stderr
