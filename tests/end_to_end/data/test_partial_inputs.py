"""A prediction needs only the inputs that it reads."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.commands import build, run, write_model
from support.training import read_metrics, write_tensors, write_weights

from .files import parquet

# One stack carries both towers, and `mixed` meets the right one only in the second layer.
TOWERS = """
  const Dim batch = m.dim("batch", 4), f{"f", 2}, layers{"layers", 2};
  const Tensor a = m.input("a", {batch, f}), b = m.input("b", {batch, f});
  const Tensor y = m.input("y", {batch});
  const auto out = m.stack(layers, {a, b, a, a}, [&](const std::vector<Tensor>& x) {
    const Tensor w = m.parameter("w.{}", {f}, ones());
    return std::vector{x[0] * w, x[1] * w, x[1], x[2]};
  });
  m.minimize(mean(square(sum(out[0] * out[1], f) - y)));
  m.predict("left", out[0]);
  m.predict("right", out[1]);
  m.predict("mixed", out[3]);
"""
ROWS = np.arange(10, dtype=np.float32).reshape(5, 2)


@pytest.fixture(scope="module")
def predict(tmp_path_factory):
    folder = tmp_path_factory.mktemp("towers")
    model = write_model(folder / "towers.cc", TOWERS)
    executable = build(model, folder / "train", "--mesh", "x:2", "--layout", "batch:x")
    weights = write_weights(folder / "w", {f"w.{i}": np.float32([2, 3]) for i in range(2)})

    def call(data, out, *flags, status=0):
        flags = "--init", weights, "--eval-data", data, "--predict", out, *flags
        return run(executable, "--steps", 0, *flags, status=status).stderr

    return call


def test_one_tower_is_predicted_from_its_own_input(predict, tmp_path):
    data = parquet(tmp_path / "d.parquet", {"a": list(ROWS)})
    notes = predict(data, tmp_path / "out")
    assert read_metrics(tmp_path / "out") == [
        {"row": number, "left": row} for number, row in enumerate((ROWS * [4, 9]).tolist())
    ]
    assert "left out: 'right' reads 'b'" in notes
    assert "left out: 'mixed' reads" in notes
    predict(data, tmp_path / "out", "--check-data")

    predict(write_tensors(tmp_path / "d.safetensors", {"b": ROWS}), tmp_path / "out.safetensors")
    written = load_file(tmp_path / "out.safetensors")
    assert written.keys() == {"row", "right"}
    np.testing.assert_array_equal(written["right"], ROWS * [4, 9])


def test_a_row_without_a_target_is_predicted(predict, tmp_path):
    columns = {"a": list(ROWS), "b": list(ROWS), "y": [1.0, None, None, 2.0, None]}
    predict(parquet(tmp_path / "d.parquet", columns), tmp_path / "out")
    assert [line["mixed"] for line in read_metrics(tmp_path / "out")] == ROWS.tolist()


def test_data_that_allows_no_prediction_is_refused(predict, tmp_path):
    data = parquet(tmp_path / "d.parquet", {"y": [1.0], "c": [[1.0, 2.0]]})
    assert "nothing can be predicted: 'left' reads 'a'" in predict(data, tmp_path / "out", status=1)
    misspelt = "--column", "a=c", "--column", "b=d"
    assert "no column 'd'" in predict(data, tmp_path / "out", *misspelt, status=1)
    assert not (tmp_path / "out").exists()
