"""A user's model is evaluated as numpy does it on all rows at once, whatever the batch and mesh."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file
from support.commands import build, check, run, write_model
from support.cuda import build_emulated, needs_nvcc
from support.evaluation import evaluate, evaluations, near
from support.launchers import MPIRUN, Job
from support.paths import TWO_LAYER
from support.training import read_metrics, read_weights, train, write_tensors, write_weights

ROWS = 23
MODEL = """
  Dim batch = m.dim("batch", 8), slot{"slot", 3}, io{"io", 6}, classes{"classes", 4};
  Tensor x = m.input("x", {batch, slot, io}), labels = m.labels("labels", {batch, slot}, classes);
  Tensor w = m.parameter("w", {io, classes}, normal(1));
  Tensor logits = contract(dropout(x, 0.5), w, io), counted = labels != kNoLabel;
  Tensor losses = where(counted, logsumexp(logits, classes) - gather(logits, labels, classes), 0);
  Tensor count = cast(sum(cast(counted, DType::i32)), DType::f32);
  m.minimize(sum(losses) / maximum(count, 1) + 0.1 * sum(square(w)) - mean(logits));

  m.metric("accuracy", argmax(logits, classes) == labels, counted);
  // A padding row has no labels, so it makes this NaN.
  m.metric("by_row", mean(sum(losses, slot) / sum(cast(counted, DType::f32), slot)));
  m.metric("by_constant", sum(square(logits)) / batch.size);
  m.metric("summed_already", sum(losses), count);
  Tensor tokens = reshape(logits, {{"tokens", batch.size * slot.size}, classes});
  m.metric("merged", mean(logsumexp(tokens, classes)));
  Tensor inner = reshape(broadcast(logits, {slot, batch, classes}),
                         {{"all", slot.size * batch.size * classes.size}});
  m.metric("merged_inside", mean(square(inner)));
  Tensor product = einsum(x, logits, {io, classes});
  m.metric("product", sum(product * w) / batch.size);
  Tensor rare = labels == 3;
  m.metric("clamped", sum(where(rare, losses, 0)) /
                          cast(maximum(1, sum(cast(rare, DType::i32))), DType::f32));
  m.metric("never", constant(0, {batch}), constant(0, {batch}));
  m.predict("logits", broadcast(logits, {classes, batch, slot}));
  m.predict("guess", argmax(logits, classes));
  m.layout("batch:rows,classes:cols");
"""
GRID = "--mesh", "rows:2,cols:2"


class Case:
    def __init__(self, folder):
        random = np.random.default_rng(1)
        self.folder = folder
        self.model = write_model(folder / "classifier.cc", MODEL)
        self.x = random.normal(size=(ROWS, 3, 6)).astype(np.float32)
        self.labels = random.integers(0, 4, (ROWS, 3)).astype(np.int32)
        self.labels[:, 1:][random.random((ROWS, 2)) < 0.5] = -100
        self.data = write_tensors(folder / "d.safetensors", {"x": self.x, "labels": self.labels})
        self.w = random.normal(size=(6, 4)).astype(np.float32)
        self.weights = write_weights(folder / "weights", {"w": self.w})
        self.grid = build(self.model, folder / "grid", *GRID)

    def logits(self, w):
        return self.x.astype(np.float64) @ w

    def expected(self, w):
        logits, counted = self.logits(w), self.labels != -100
        normalizers = np.log(np.exp(logits).sum(-1))
        own = np.take_along_axis(logits, np.maximum(self.labels, 0)[..., None], -1)[..., 0]
        losses = (normalizers - own) * counted
        return {
            "examples": ROWS,
            "loss": losses.sum() / counted.sum() + 0.1 * (w**2).sum() - logits.mean(),
            "accuracy": (logits.argmax(-1) == self.labels).sum() / counted.sum(),
            "by_row": (losses.sum(1) / counted.sum(1)).mean(),
            "by_constant": (logits**2).sum() / ROWS,
            "summed_already": losses.sum() / counted.sum(),
            "merged": normalizers.mean(),
            "merged_inside": (logits**2).mean(),
            "product": (logits**2).sum() / ROWS,
            "clamped": losses[self.labels == 3].mean(),
            "never": None,
        }

    def assert_predicted(self, path):
        lines = read_metrics(path)
        assert [line["row"] for line in lines] == list(range(ROWS))
        logits = self.logits(self.w)
        assert [line["guess"] for line in lines] == logits.argmax(-1).tolist()
        written = np.array([line["logits"] for line in lines])
        np.testing.assert_allclose(written, logits.transpose(0, 2, 1), atol=1e-5)


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return Case(tmp_path_factory.mktemp("evaluation"))


@pytest.mark.parametrize(
    "flags",
    [
        ("--eval-batch", 1),
        ("--eval-batch", 64),
        ("--mesh", "rows:2,cols:4", "--layout", "batch:rows,io:cols", "--pad", "io", "--zero", 3),
    ],
    ids=["single-rows", "one-short-batch", "padded-and-sharded"],
)
def test_each_row_counts_once(case, flags, tmp_path):
    executable = build(case.model, tmp_path / "train", *flags)
    scores = evaluate(executable, case.weights, case.data, "--predict", tmp_path / "out.jsonl")
    assert scores == near(case.expected(case.w))
    case.assert_predicted(tmp_path / "out.jsonl")


def test_a_model_that_declares_nothing_has_its_loss(tmp_path):
    executable = build(TWO_LAYER, tmp_path / "train", "--pad", "batch", "--eval-batch", 9)
    x = np.random.default_rng(0).normal(size=(70, 32)).astype(np.float32)
    data = write_tensors(tmp_path / "x.safetensors", {"x": x})
    training = train(executable, "--data", data, "--steps", 2)
    w = training.weights
    y = np.maximum(x @ w["w"] + w["bias"], 0) @ w["v"]
    expected = {"examples": 70, "loss": ((y - x) ** 2).mean()}
    assert evaluate(executable, training.saved, data) == near(expected)
    refusal = run(
        executable, "--steps", 0, "--eval-data", data, "--predict", tmp_path / "p", status=1
    )
    assert "m.predict" in refusal.stderr


def test_ranks_evaluate_and_predict_as_one_process_does(case, tmp_path):
    for name in "out.jsonl", "out.safetensors":
        alone, apart = tmp_path / f"alone-{name}", tmp_path / f"apart-{name}"
        flags = case.grid, case.weights, case.data, "--predict"
        assert evaluate(*flags, alone) == near(case.expected(case.w))
        assert evaluate(*flags, apart, launcher=(*MPIRUN, "-np", 4)) == near(case.expected(case.w))
        assert apart.read_bytes() == alone.read_bytes()
    case.assert_predicted(tmp_path / "apart-out.jsonl")
    tensors = load_file(tmp_path / "apart-out.safetensors")
    assert tensors["row"].tolist() == list(range(ROWS))
    assert tensors["guess"].tolist() == case.logits(case.w).argmax(-1).tolist()
    assert not list(tmp_path.glob(".*"))


def test_rows_without_labels_are_only_predicted(case, tmp_path):
    data = tmp_path / "x.parquet"
    pq.write_table(pa.table({"x": case.x.reshape(ROWS, -1).tolist()}), data)
    flags = "--init", case.weights, "--eval-data", data, "--predict", tmp_path / "out.jsonl"
    assert "not evaluated" in run(case.grid, *flags, "--steps", 0).stderr
    case.assert_predicted(tmp_path / "out.jsonl")


def test_ranks_with_other_evaluation_flags_are_refused(case, tmp_path):
    flags = case.grid, "--data", case.data, "--eval-data", case.data
    with Job(tmp_path) as job:
        job.launch("mpirun", 3, *flags, ":", "-np", 1, *flags, "--eval-every", 2).wait(1)
        assert "--eval-every is 2 on rank 3" in job.error()


def assert_evaluating_changes_no_step(case, executable, metrics):
    flags = "--data", case.data, "--steps", 5, "--lr", 0.1
    plain = train(executable, *flags)
    saved = metrics.parent / "saved"
    evaluating = "--eval-data", case.data, "--eval-every", 2, "--metrics", metrics, "--save", saved
    shown = run(executable, *flags, *evaluating).stdout
    assert [line["loss"] for line in read_metrics(metrics) if "loss" in line] == plain.losses
    assert np.array_equal(read_weights(saved)["w"], plain.weights["w"])
    assert list(evaluations(metrics)) == [2, 4, 5]
    assert evaluations(metrics)[5] == near(case.expected(plain.weights["w"]))
    assert shown.count(f"evaluation of {ROWS} examples") == 3


def test_evaluating_changes_no_step(case, tmp_path):
    assert_evaluating_changes_no_step(case, case.grid, tmp_path / "metrics")


@needs_nvcc
def test_emulated_gpus_take_turns_between_two_graphs(case, tmp_path):
    executable = build_emulated(case.model, tmp_path / "train", *GRID)
    assert_evaluating_changes_no_step(case, executable, tmp_path / "metrics")
    evaluate(executable, case.weights, case.data, "--predict", tmp_path / "out.jsonl")
    case.assert_predicted(tmp_path / "out.jsonl")


def test_a_resumed_job_logs_each_evaluation_once(case, tmp_path):
    def job(name, steps):
        flags = "--data", case.data, "--eval-fraction", 0.3, "--eval-every", 2, "--steps", steps
        files = "--checkpoint-dir", tmp_path / name, "--metrics", tmp_path / f"{name}.jsonl"
        run(case.grid, *flags, *files)
        return evaluations(tmp_path / f"{name}.jsonl")

    unbroken = job("unbroken", 7)
    assert list(unbroken) == [2, 4, 6, 7]
    assert 0 < unbroken[7]["examples"] < ROWS
    job("resumed", 4)
    assert job("resumed", 7) == unbroken
    assert job("resumed", 7) == unbroken


def test_a_goal_ends_the_job_for_good(case, tmp_path):
    flags = "--data", case.data, "--eval-data", case.data, "--eval-every", 3, "--steps", 30
    flags += "--lr", 0.05, "--metrics", tmp_path / "metrics"
    run(case.grid, *flags)
    whole = evaluations(tmp_path / "metrics")
    goal = whole[12]["loss"]
    first = min(step for step, scores in whole.items() if scores["loss"] <= goal)
    assert first > 3
    for _ in range(2):
        run(case.grid, *flags, "--stop-at", f"loss={goal}", "--checkpoint-dir", tmp_path / "state")
        assert read_metrics(tmp_path / "metrics")[-1] == {"step": first, "eval": whole[first]}
        assert list(evaluations(tmp_path / "metrics")) == list(range(3, first + 1, 3))
    run(case.grid, *flags, "--stop-at", f"loss>={goal}")
    assert list(evaluations(tmp_path / "metrics")) == [3]


def test_samples_set_the_evaluations_and_the_end(case, tmp_path):
    flags = "--data", case.data, "--eval-data", case.data, "--metrics", tmp_path / "metrics"
    marks = "--eval-every-samples", 4000, "--eval-start-samples", 20
    run(case.grid, *flags, *marks, "--max-samples", 8041)
    assert list(evaluations(tmp_path / "metrics")) == [3, 503, 1003, 1006]


def test_a_bad_row_to_evaluate_is_found_before_training(case, tmp_path):
    labels = np.zeros((5000, 3), np.int32)
    labels[-1, 0] = 4
    tensors = {"x": np.zeros((5000, 3, 6), np.float32), "labels": labels}
    bad = write_tensors(tmp_path / "bad.safetensors", tensors)
    flags = "--data", case.data, "--eval-data", bad, "--metrics", tmp_path / "metrics"
    assert "bad.safetensors" in run(case.grid, *flags, status=1).stderr
    assert not (tmp_path / "metrics").exists()


def test_wrong_flags_are_refused(case):
    data = "--eval-data", case.data
    for flags, status, words in [
        (("--eval-every", 2), 2, "needs --eval-data"),
        (("--predict", case.folder / "p"), 2, "needs --eval-data"),
        (("--eval-fraction", 1), 2, "below 1"),
        ((*data, "synthetic"), 2, "not both"),
        ((*data, "--eval-fraction", 0.5), 2, "in place of --eval-data"),
        ((*data, "--stop-at", "acuracy=1"), 2, "loss, accuracy, by_row"),
        ((*data, "--stop-at", "accuracy=72%"), 2, "METRIC=VALUE"),
        ((*data, "--init", case.weights, "--predict", case.data), 1, "would overwrite the input"),
        ((*data, "--checkpoint-dir", case.folder / "none"), 1, "holds no checkpoint"),
    ]:
        assert words in run(case.grid, "--steps", 0, *flags, status=status).stderr


def test_rows_that_depend_on_each_other_need_full_batches(tmp_path):
    body = """Dim batch = m.dim("batch", 4);
      Tensor x = m.input("x", {batch}) * m.parameter("w", {}, ones());
      m.minimize(mean(x * roll(x, batch, 1)));"""
    executable = build(write_model(tmp_path / "pairs.cc", body), tmp_path / "train")
    weights = write_weights(tmp_path / "weights", {"w": np.float32(1)})
    x = np.arange(8, dtype=np.float32)
    full = write_tensors(tmp_path / "full.safetensors", {"x": x})
    loss = (x.reshape(2, 4) * np.roll(x.reshape(2, 4), 1, 1)).mean()
    assert evaluate(executable, weights, full) == near({"examples": 8, "loss": loss})
    short = write_tensors(tmp_path / "short.safetensors", {"x": x[:7]})
    refusal = run(executable, "--steps", 0, "--eval-data", short, status=1).stderr
    assert "pairs.cc:6" in refusal
    assert "--eval-batch" in refusal


def test_the_memory_figure_is_the_arena_and_includes_the_evaluation(case, tmp_path):
    flags = *GRID, "--eval-batch", 4096
    small, large = check(case.model, *GRID), check(case.model, *flags)
    assert large["memory"]["peak"] > small["memory"]["peak"] + 2048 * 18 * 4
    assert large["collectives"] == small["collectives"]
    stats = tmp_path / "stats.json"
    executable = build(case.model, tmp_path / "train", *flags)
    run(executable, "--data", case.data, "--steps", 1, "--stats", stats)
    assert json.loads(stats.read_text())["arena_bytes"] == large["memory"]["peak"]
    limited = check(case.model, *flags, "--memory-limit", small["memory"]["peak"], status=1)
    assert "lower --eval-batch" in limited["diagnostics"][0]["notes"][-1]
