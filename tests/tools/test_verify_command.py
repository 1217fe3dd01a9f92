"""`meshc verify` passes a layout that changes nothing, and names what departs in one that does."""

import json

import numpy as np
import pytest
from support.commands import meshc, write_model
from support.paths import TWO_LAYER
from support.training import write_tensors

TINY = "--set", "layers=2,d_model=16,heads=2,vocab=31,length=8,batch=4"
# Each device's share of the sum is so large that f32 loses the small terms, which one device keeps.
CANCELLING = """
  Dim batch{"batch", 4};
  Tensor x = m.input("x", {batch});
  Tensor sound = m.parameter("sound", {}, ones());
  Tensor fragile = m.parameter("fragile", {}, zeros());
  m.minimize(square(sound) + sum(x * fragile));"""


def test_passes_a_sound_layout():
    result = meshc(
        "verify", "gpt2", *TINY, "--mesh", "batch:2,model:2", "--pad", "vocab", "--strict"
    )
    assert "3 losses and 28 gradients agree" in result.stdout
    assert "the evaluation agrees" in result.stdout


def test_names_the_first_parameter_that_departs(tmp_path):
    model = write_model(tmp_path / "cancelling.cc", CANCELLING)
    # However the rows are shuffled, no two of them have a sum that f32 holds.
    rows = np.array([3e9, -1e9, -2e9, 1], np.float32)
    data = write_tensors(tmp_path / "data.safetensors", {"x": rows})
    flags = "--mesh", "x:2", "--layout", "batch:x", "--data", data, "--steps", 1
    report = json.loads(meshc("verify", model, *flags, "--format", "json", status=1).stdout)
    [diagnostic] = report["diagnostics"]
    assert (diagnostic["code"], diagnostic["line"]) == ("departs", 8)
    assert "'fragile'" in diagnostic["message"]


def test_reports_a_layout_error_without_running():
    result = meshc("verify", "gpt2", *TINY, "--mesh", "batch:3", status=1)
    assert "not-divisible" in result.stderr
    assert result.stdout == ""


def test_passes_on_the_fault_of_a_run(tmp_path):
    result = meshc("verify", "gpt2", *TINY, "--data", tmp_path / "absent.txt", status=1)
    assert "run-failed" in result.stderr
    assert "absent.txt" in result.stderr


def test_names_a_metric_that_departs(tmp_path):
    body = CANCELLING.replace("m.minimize(square(sound) + sum(x * fragile));", "")
    body += 'm.minimize(square(sound)); m.metric("total", sum(x));'
    model = write_model(tmp_path / "cancelling.cc", body)
    data = write_tensors(tmp_path / "data.safetensors", {"x": np.float32([3e9, -1e9, -2e9, 1])})
    flags = "--mesh", "x:2", "--layout", "batch:x", "--data", data, "--steps", 1
    assert "the evaluation's 'total'" in meshc("verify", model, *flags, status=1).stderr


# Half of the first row's sum loses its small term, so two devices find 0 where one finds 2^-10, and
# ReLU passes that row's gradient on only one of them.
AT_THE_KINK = """
  Dim batch{"batch", 4}, d{"d", 4};
  Tensor x = m.input("x", {batch, d}), w = m.parameter("w", {d}, ones());
  Tensor planted = sum(m.input("t", {batch, d}) * m.parameter("fragile", {}, zeros()));
  m.minimize(1e6 + mean(relu(sum(x * w, d))) + planted);"""


def test_rounding_at_a_kink_passes_and_hides_no_fault(tmp_path):
    model = write_model(tmp_path / "kink.cc", AT_THE_KINK)
    x = np.ones((4, 4), np.float32)
    x[0] = 2**16, 2**-10, -(2**16), 0

    def verify(t, status):
        data = write_tensors(tmp_path / "data.safetensors", {"x": x, "t": t})
        flags = "--mesh", "x:2", "--layout", "d:x", "--data", data, "--steps", 1
        return meshc("verify", model, *flags, status=status)

    t = np.zeros((4, 4), np.float32)
    assert "departs from itself" in verify(t, status=0).stdout
    t[0] = 3e9, 1, -3e9, 0
    assert "'fragile' departs" in verify(t, status=1).stderr


T5 = "layers=6,d_model=256,heads=4,d_kv=64,d_ff=2048,vocab=512,length=256,target_length=64"
EXPERTS = "layers=2,d_model=32,heads=2,vocab=64,length=16,batch=4,experts=4,experts_per_token=1"


@pytest.mark.parametrize(
    "arguments",
    [
        ("t5", "--set", T5, "--devices", 2, "--model-parallelism", 2, "--steps", 1),
        (TWO_LAYER, "--mesh", "x:2", "--layout", "io:x", "--precision", "bf16"),
        ("gpt2", "--set", EXPERTS, "--mesh", "batch:2,model:2", "--precision", "bf16"),
    ],
    ids=["t5", "two-layer", "experts"],
)
def test_passes_correct_models_with_relu_or_routing(arguments):
    assert "gradients agree" in meshc("verify", *arguments).stdout
