"""A metric is its formula on the whole data, whatever the batch, the mesh and the strategy."""

import numpy as np
import pytest
from support.commands import build, run, write_model
from support.evaluation import evaluate, near
from support.paths import CASES
from support.training import write_tensors, write_weights


def floats(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def scores_of(executable, **columns):
    """With the model's initial weights."""
    data = write_tensors(executable.with_name("rows.safetensors"), columns)
    weights = executable.with_name("initial")
    if not weights.exists():
        run(executable, "--steps", 0, "--save", weights)
    return evaluate(executable, weights, data)


def logsumexp(x, axis=None):
    return np.log(np.exp(x).sum(axis))


def test_towers_compare_only_the_true_rows(tmp_path):
    executable = build(CASES / "two_towers.cc", tmp_path / "train")
    zeros = np.zeros((3, 2), np.float32)
    expected = dict.fromkeys(("loss", "rows", "cols", "cols_renamed"), np.log(3))
    assert scores_of(executable, a=zeros, b=zeros) == near({"examples": 3, **expected})

    a, b = floats(11, 2), floats(11, 2, seed=1)
    batches = [a[:8] @ b[:8].T, a[8:] @ b[8:].T]
    rows, cols = (
        sum((logsumexp(s, axis) - s.diagonal()).sum() for s in batches) for axis in (1, 0)
    )
    expected = {"loss": (rows + cols) / 2, "rows": rows, "cols": cols, "cols_renamed": cols}
    expected = {name: total / 11 for name, total in expected.items()}
    assert scores_of(executable, a=a, b=b) == near({"examples": 11, **expected})


def test_rows_that_are_flattened_and_restored_count_once(tmp_path):
    executable = build(CASES / "flatten_and_back.cc", tmp_path / "train")
    assert scores_of(executable, x=np.ones((9, 4, 2), np.float32))["loss"] == 1


def test_terms_without_data_count_once_however_many(tmp_path):
    executable = build(CASES / "many_terms.cc", tmp_path / "train")
    labels = np.random.default_rng(0).integers(0, 3, (32, 6)).astype(np.int32)
    labels[:8, 1:] = -100
    scores = scores_of(executable, x=floats(32, 6, 4), y=labels)
    assert scores["loss"] == scores["ce"] > 0


@pytest.mark.parametrize("flags", [(), ("--microbatches", 4)], ids=["plain", "microbatches"])
def test_a_sum_is_a_sum_and_a_root_is_taken_once(flags, tmp_path):
    executable = build(CASES / "regression.cc", tmp_path / "train", *flags)
    x, t, w = floats(64, 4), floats(64, seed=1), floats(4, seed=2)
    data = write_tensors(tmp_path / "rows.safetensors", {"x": x, "t": t})
    weights = write_weights(tmp_path / "weights", {"w": w})
    e = x.astype(float) @ w - t
    expected = {"loss": (e**2).sum(), "rmse": np.sqrt((e**2).mean()), "error": abs(e).mean()}
    assert evaluate(executable, weights, data) == near({"examples": 64, **expected})
    first = evaluate(executable, weights, data, "--eval-rows", 3)
    assert (first["examples"], first["loss"]) == (3, pytest.approx((e[:3] ** 2).sum(), 1e-5))

    goal = "--steps", 0, "--eval-data", data, "--stop-at", "error=0.01"
    assert "'error<=0.01'" in run(executable, *goal, status=2).stderr


FORMULAS = """
  Dim batch = m.dim("batch", 4), time{"time", 3}, d{"d", 2}, layers{"layers", 2};
  Dim tokens{"tokens", batch.size * time.size};
  Tensor x = m.input("x", {batch, time, d}) * m.parameter("w", {d}, ones());
  Tensor e = sum(x, {time, d});
  m.metric("total", sum(sum(e + 1, batch)));
  m.metric("range", max(e) - min(e), Better::lower);
  m.metric("positive", cast(sum(cast(e > 0, DType::i32)), DType::f32));
  m.metric("soft", logsumexp(e, batch));
  m.metric("by_feature", mean(sqrt(mean(square(x), {batch, time}))));
  m.metric("gram", sum(square(contract(x, rename(x, d, {"e", 2}), {batch, time}))));
  m.metric("by_size", sum(e) / batch.size + sum(square(e) * (1.0 / batch.size)));
  m.metric("unbiased", (sum(square(e)) - square(sum(e)) / batch.size) / (batch.size - 1));
  m.metric("root_size", sum(e) / std::sqrt(batch.size));
  Tensor kept = cast(e > 0, DType::f32);
  m.metric("normalised_first", sum(square(e) * (kept / sum(kept))) + mean(e * kept / mean(kept)));
  m.metric("bessel", mean(square(e)) * (batch.size / (batch.size - 1.0)));
  m.metric("guarded", sum(square(e)) / std::max<int64_t>(batch.size - 1, 1));
  m.metric("two_flattenings",
           mean(square(reshape(x, {tokens, d}))) *
               sum(sqrt(sum(square(reshape(broadcast(x, {time, batch, d}), {tokens, d})), d))));
  Tensor regrouped = reshape(reshape(x, {tokens, d}), {{"again", batch.size}, time, d});
  m.metric("regrouped", mean(square(sum(regrouped, time))));
  Dim words{"words", batch.size * 5}, places{"places", batch.size * 2};
  m.metric("by_words", sum(e) / sum(constant(1, {words, d})));
  m.metric("each_by_words", sum(e / sum(constant(1, {words}))));
  m.metric("odd_places", cast(sum(iota(places) % 2), DType::f32));
  m.metric("products", contract(constant(2, {words}), constant(3, {words}), words));
  m.metric("log_count", logsumexp(constant(0, {words}), words));
  m.metric("no_data", sum(square(m.parameter("unrelated", {{"again", 4}}, ones()))));
  auto c = m.stack(layers, {x, constant(0)}, [&](std::vector<Tensor> c) {
    Tensor h = tanh(c[0] * m.parameter("g", {d}, ones()));
    return std::vector{h, c[1] * 2 + sum(mean(h, {batch, time}) * max(h, {batch, time}))};
  });
  m.metric("in_layers", c[1]);
  m.minimize(mean(square(c[0])));
"""


def formulas_of(x):
    e, n, carried, h = x.sum((1, 2)), len(x), 0, x
    for _ in range(2):
        h = np.tanh(h)
        carried = carried * 2 + (h.mean((0, 1)) * h.max((0, 1))).sum()
    return {
        "examples": n,
        "loss": (h**2).mean(),
        "total": (e + 1).sum(),
        "range": np.ptp(e),
        "positive": (e > 0).sum(),
        "soft": logsumexp(e),
        "by_feature": np.sqrt((x**2).mean((0, 1))).mean(),
        "gram": (np.einsum("btd,bte->de", x, x) ** 2).sum(),
        "by_size": e.mean() + (e**2).mean(),
        "unbiased": e.var(ddof=1),
        "root_size": e.sum() / np.sqrt(n),
        "normalised_first": (e[e > 0] ** 2).mean() + e[e > 0].mean(),
        "bessel": (e**2).mean() * n / (n - 1),
        "guarded": (e**2).sum() / (n - 1),
        "two_flattenings": (x**2).mean() * np.sqrt((x**2).sum(-1)).sum(),
        "regrouped": (x.sum(1) ** 2).mean(),
        "by_words": e.mean() / 10,
        "each_by_words": e.mean() / 5,
        "odd_places": n,
        "products": 30 * n,
        "log_count": np.log(5 * n),
        "no_data": 4,
        "in_layers": carried,
    }


@pytest.mark.parametrize(
    "flags",
    [
        ("--mesh", "x:3,y:2", "--layout", "batch:x,d:y", "--set", "batch=6"),
        ("--eval-batch", 1),
        ("--mesh", "stage:2", "--layout", "layers:stage", "--microbatches", 2),
    ],
    ids=["split", "single-rows", "pipeline"],
)
def test_any_function_of_reductions_is_exact(flags, tmp_path):
    model = write_model(tmp_path / "formulas.cc", FORMULAS)
    model.write_text(model.read_text().replace("using", "#include <cmath>\nusing", 1))
    executable = build(model, tmp_path / "train", *flags)
    x = floats(11, 3, 2)
    assert scores_of(executable, x=x) == near(formulas_of(x.astype(float)))
    data = "--data", tmp_path / "rows.safetensors", "--eval-data", tmp_path / "rows.safetensors"
    for goal, steps in ("range=1000", 1), ("range=0.001", 3):
        job = run(executable, *data, "--steps", 3, "--eval-every", 1, "--stop-at", goal)
        assert job.stdout.count("evaluation of") == steps


COUPLED = """
  Dim batch = m.dim("batch", 4), other{"other", batch.size}, d{"d", 2};
  Tensor x = m.input("x", {batch, d}) * m.parameter("w", {d}, ones());
  Tensor middle = mean(x, batch), keys = rename(x, batch, other);
  m.metric("both_ways", sum(square(middle)) + mean(square(x - middle)));
  m.metric("by_size", sum(square(x - sum(x, batch) / batch.size)) / batch.size);
  m.metric("running", mean(cumsum(x, batch)));
  m.metric("diagonal", mean(gather(contract(x, keys, d), iota(batch), other)));
  m.metric("attended", mean(attention(x, keys, keys, batch, other, d)));
  m.metric("first", sum(gather(x, constant(0, {}, DType::i32), batch)));
  Tensor e = sum(x, d), gaps = abs(e - rename(e, batch, other)), kept = cast(e > 0, DType::f32);
  m.metric("by_pairs", sum(gaps) / (batch.size * (batch.size - 1)));
  m.metric("by_others", mean(sum(gaps, other) / (batch.size - 1)));
  m.metric("smoothed", mean(sum((gaps + 1.0 / other.size) * gaps, other)));
  m.metric("by_counts", sum(gaps * kept) / (sum(kept) * sum(constant(1, {batch}))));
  m.minimize(mean(softmax(x, batch) * x));
"""


def test_rows_that_read_each_other_see_the_true_rows_of_their_batch(tmp_path):
    model = write_model(tmp_path / "coupled.cc", COUPLED)
    x = floats(7, 2)
    batches = x[:4].astype(float), x[4:].astype(float)

    def by_row(function):
        return np.concatenate([function(batch) for batch in batches])

    def softmax(scores, axis):
        return np.exp(scores) / np.exp(scores).sum(axis, keepdims=True)

    def gaps(b):
        return abs(b.sum(1)[:, None] - b.sum(1))

    kept_gaps = sum(gaps(b)[b.sum(1) > 0].sum() for b in batches)
    centered = by_row(lambda b: b - b.mean(0))
    assert scores_of(build(model, tmp_path / "train"), x=x) == near(
        {
            "examples": 7,
            "loss": by_row(lambda b: softmax(b, 0) * b).mean(),
            "both_ways": (x.mean(0) ** 2).sum() + (centered**2).mean(),
            "by_size": (centered**2).sum() / 7,
            "running": by_row(lambda b: b.cumsum(0)).mean(),
            "diagonal": (x**2).sum(1).mean(),
            "attended": by_row(lambda b: softmax(b @ b.T / np.sqrt(2), 1) @ b).mean(),
            "by_pairs": sum(gaps(b).sum() for b in batches) / (4 * 3 + 3 * 2),
            "by_others": by_row(lambda b: gaps(b).sum(1) / (len(b) - 1)).mean(),
            "smoothed": by_row(lambda b: ((gaps(b) + 1 / len(b)) * gaps(b)).sum(1)).mean(),
            "by_counts": kept_gaps / sum((b.sum(1) > 0).sum() * len(b) for b in batches),
            "first": (4 * x[0].sum() + 3 * x[4].sum()) / 7,
        }
    )


def test_a_count_that_is_no_multiple_of_the_batch_meets_only_its_own_batch(tmp_path):
    body = """Dim batch = m.dim("batch", 4), gaps{"gaps", batch.size - 1};
      Tensor x = m.input("x", {batch}) * m.parameter("w", {}, ones());
      m.minimize(sum(square(x)) / sum(constant(1, {gaps})));"""
    executable = build(write_model(tmp_path / "gaps.cc", body), tmp_path / "train")
    x = floats(8)
    by_batch = (x.astype(float).reshape(2, 4) ** 2).sum(1) / 3
    assert scores_of(executable, x=x) == near({"examples": 8, "loss": by_batch.mean()})
    short = write_tensors(tmp_path / "short.safetensors", {"x": x[:7]})
    assert "gaps.cc:" in run(executable, "--steps", 0, "--eval-data", short, status=1).stderr


def test_the_size_of_a_fixed_batch_is_told_from_other_numbers(tmp_path):
    body = """Dim batch{"batch", 4}, d{"d", 2};
      Tensor x = m.input("x", {batch, d}) * m.parameter("w", {d}, ones());
      m.metric("inside", sum(x * (1.0 / batch.size)));
      m.metric("of_a_mean", mean(x / 4) + mean(x) / 8);
      m.metric("thirds", sum(x) / 3);
      m.minimize(sum(square(x)) / (batch.size * d.size));"""
    x = floats(11, 2)
    scores = scores_of(build(write_model(tmp_path / "fixed.cc", body), tmp_path / "train"), x=x)
    x = x.astype(float)
    expected = {"inside": x.sum() / 11, "of_a_mean": x.mean() * 3 / 8, "thirds": x.sum() / 3}
    assert scores == near({"examples": 11, "loss": (x**2).mean(), **expected})


def test_a_rename_that_only_training_needs_pads_the_evaluation_alike(tmp_path):
    body = """Dim batch = m.dim("batch", 4), p{"p", 7}, q{"q", 7};
      Tensor h = m.input("x", {batch, p}) * m.parameter("w", {p}, ones());
      m.metric("loss", mean(h));
      m.minimize(mean(square(rename(h, p, q))));"""
    flags = "--mesh", "x:3,y:2", "--layout", "p:x,q:y", "--pad", "p,q", "--zero", 1
    executable = build(write_model(tmp_path / "renamed.cc", body), tmp_path / "train", *flags)
    x = floats(5, 7)
    assert scores_of(executable, x=x) == near({"examples": 5, "loss": x.astype(float).mean()})
