"""What f16 cannot hold ends the job, even where an argmax or a tanh would hide it."""

import numpy as np
import pytest
from support.commands import build, run, write_model
from support.training import read_metrics, read_weights, write_tensors, write_weights

# A padding row's zeros make the first product's operand infinite.
BODY = """
  Dim batch = m.dim("batch", 4), layers{"layers", 2}, d{"d", 4}, e{"e", 4};
  Tensor x = m.stack(layers, 1 / m.input("x", {batch, d}), [&](Tensor x) {
    return tanh(rename(contract(x, m.parameter("w", {d, e}, ones()), d), e, d));
  });
  Tensor scores = contract(x, m.parameter("head", {d, e}, ones()), d);
  m.predict("best", argmax(scores, e));
  m.minimize(mean(scores));"""
EYE = np.eye(4, dtype=np.float32)
WEIGHTS = {"layers.0.w": EYE, "layers.1.w": EYE, "head": EYE}
ROWS = 1 + np.random.default_rng(0).permuted(np.tile(np.arange(4.0), (7, 1)), axis=1)
SPLIT = "--mesh s:2,x:2,y:2 --layout layers:s,batch:x,d:y --zero 3"


@pytest.fixture(scope="module", params=["", SPLIT], ids=["whole", "split"])
def executable(request, tmp_path_factory):
    model = write_model(tmp_path_factory.mktemp("overflow") / "overflow.cc", BODY)
    return build(model, model.with_name("train"), "--precision", "f16", *request.param.split())


def write_rows(path, rows):
    return write_tensors(path, {"x": rows.astype(np.float32)})


def predict(executable, folder, weights, rows, status):
    flags = "--init", write_weights(folder / "weights", WEIGHTS | weights), "--steps", 0
    flags += "--eval-data", write_rows(folder / "x.safetensors", rows)
    return run(executable, *flags, "--predict", folder / "out.jsonl", status=status)


def assert_names_the_range(job):
    assert "f16's range" in job.stderr
    assert "--precision bf16" in job.stderr


def test_values_in_range_and_padding_rows_are_no_overflow(executable, tmp_path):
    predict(executable, tmp_path, {"head": 65000 * EYE}, ROWS, status=0)
    best = [line["best"] for line in read_metrics(tmp_path / "out.jsonl")]
    assert best == ROWS.argmin(1).tolist()


@pytest.mark.parametrize(
    ("weights", "last_row"),
    [
        ({"layers.1.w": np.full_like(EYE, 6e4)}, 1),
        ({"head": 2e5 * EYE - 1e5}, 1),
        ({}, 1e-6),
    ],
    ids=["a result that a tanh hides", "weights of both signs", "an operand in the last row"],
)
def test_an_overflow_ends_the_prediction(executable, weights, last_row, tmp_path):
    rows = ROWS.copy()
    rows[-1] *= last_row
    assert_names_the_range(predict(executable, tmp_path, weights, rows, status=1))
    assert not (tmp_path / "out.jsonl").exists()


def test_training_names_the_range_and_a_last_evaluation_loses_no_weights(executable, tmp_path):
    fitting = write_rows(tmp_path / "fitting.safetensors", ROWS)
    large = write_rows(tmp_path / "large.safetensors", ROWS * 1e-6)
    flags = "--init", write_weights(tmp_path / "weights", WEIGHTS), "--save", tmp_path / "out"
    assert_names_the_range(run(executable, *flags, "--data", large, status=1))
    assert not (tmp_path / "out").exists()

    flags += "--data", fitting, "--steps", 2, "--eval-data", large
    assert_names_the_range(run(executable, *flags, status=1))
    assert (read_weights(tmp_path / "out")["head"] != EYE).any()
