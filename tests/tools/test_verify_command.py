"""`meshc verify` passes a layout that changes nothing, and names what departs in one that does."""

import json

import numpy as np
from support.commands import meshc, write_model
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
