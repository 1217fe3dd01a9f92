"""A number that is not finite ends the run, and nothing is saved."""

import numpy as np
import pytest
from support.commands import build, run, write_model
from support.training import read_metrics, write_tensors, write_weights

BODY = """
  Dim batch{"batch", 4}, width{"width", 6};
  Tensor scaled = m.input("x", {batch, width}) * m.parameter("w", {width}, ones());
  m.minimize(mean(max(sqrt(scaled), width)));"""


@pytest.fixture(scope="module", params=["", "batch:x,width:y"], ids=["whole", "split"])
def executable(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("divergence")
    flags = "--mesh", "x:2,y:2", "--layout", request.param
    return build(write_model(folder / "roots.cc", BODY), folder / "train", *flags)


# The root of zero is finite, but its gradient is not.
@pytest.mark.parametrize(("entry", "cause"), [(-1, "loss"), (0, "gradient")])
def test_run_ends_and_overwrites_nothing(executable, entry, cause, tmp_path):
    rows = np.ones((12, 6), np.float32)
    rows[-1, -1] = entry  # in the third step, and on the last device only
    data = write_tensors(tmp_path / "rows.safetensors", {"x": rows})
    earlier = write_weights(tmp_path / "weights", {"w": np.zeros(6, np.float32)})
    before = {path.name: path.read_bytes() for path in earlier.iterdir()}

    result = run(
        executable,
        *("--data", data, "--no-shuffle", "--steps", 5, "--metrics", tmp_path / "metrics.jsonl"),
        *("--save", earlier, "--save-gradients", tmp_path / "gradients.safetensors"),
        status=1,
    )
    [error] = [line for line in result.stderr.splitlines() if line.startswith("error:")]
    assert cause in error
    assert "step 3" in error
    assert [line["step"] for line in read_metrics(tmp_path / "metrics.jsonl")] == [1, 2]
    assert {path.name: path.read_bytes() for path in earlier.iterdir()} == before
    assert not (tmp_path / "gradients.safetensors").exists()
