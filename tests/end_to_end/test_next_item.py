"""The recommender's metrics and predictions are those of plain loops over each session."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.commands import build, check, run
from support.compare import assert_same_training, assert_scalars_close, assert_tensors_close
from support.cuda import build_emulated, needs_nvcc
from support.evaluation import evaluate, near
from support.launchers import MPIRUN
from support.training import read_metrics, read_weights, train, write_weights

from end_to_end.mathematics import gelu_tanh, layer_norm
from end_to_end.random_graphs.twin.dropout import unit_numbers
from end_to_end.random_graphs.twin.sampling import bands, draw_ids

VOCAB, LENGTH, HEADS = 45, 6, 2
MODEL = (
    *("--set", f"layers=2,d_model=8,heads={HEADS},length={LENGTH},vocab={VOCAB},batch=8"),
    *("--feature", "shop:3", "--feature", "price:float"),
)
GRID = "--mesh", "batch:2,model:2", "--pad", "vocab", "--eval-batch", 6


def scores_at_each(w, items, shops, prices, causal):
    norm = partial(layer_norm, w)

    def dense(name, x):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    items, shops, prices = (np.array(column[-LENGTH:]) for column in (items, shops, prices))
    n = len(items)
    x = w["items.weight"][items].astype(np.float64) + w["positions.weight"][:n]
    x += w["features.shop.weight"][shops]
    x += np.outer(np.sign(prices) * np.log1p(np.abs(prices)), w["features.price.weight"])
    for layer in "layers.0", "layers.1":
        normed = norm(f"{layer}.attention_norm", x)
        q, k, v = (
            dense(f"{layer}.{name}", normed).reshape(n, HEADS, -1)
            for name in ("query", "key", "value")
        )
        weights = np.exp(np.einsum("qhd,khd->hqk", q, k) / np.sqrt(q.shape[-1]))
        weights = np.tril(weights) if causal else weights
        weights /= weights.sum(-1, keepdims=True)
        x += dense(f"{layer}.attended", np.einsum("hqk,khd->qhd", weights, v).reshape(n, -1))
        y = gelu_tanh(dense(f"{layer}.up", norm(f"{layer}.mlp_norm", x)))
        x += dense(f"{layer}.down", y)
    scores = norm("final_norm", x) @ w["items.weight"].T
    scores[:, 0] = -np.inf
    return scores


def scores_after(w, *columns, masked=False):
    columns = [np.append(column, 0) for column in columns] if masked else columns
    return scores_at_each(w, *columns, causal=not masked)[-1]


class Case:
    def __init__(self, folder):
        random = np.random.default_rng(2)
        self.sessions = [
            (random.integers(1, VOCAB, n), random.integers(0, 3, n), random.normal(size=n) * 9)
            for n in [1, 0, *random.integers(2, 2 * LENGTH, 37)]
        ]
        names = "item_id", "shop", "price"
        columns = {name: [row[i].tolist() for row in self.sessions] for i, name in enumerate(names)}
        self.data = folder / "sessions.parquet"
        pq.write_table(pa.table(columns), self.data)
        self.whole = build("next-item", folder / "whole", *MODEL)
        self.grid = build("next-item", folder / "grid", *MODEL, *GRID)
        run(self.whole, "--steps", 0, "--save", folder / "initial")
        self.w = {
            name: random.normal(scale=0.5, size=tensor.shape).astype(np.float32)
            for name, tensor in read_weights(folder / "initial").items()
        }
        self.weights = write_weights(folder / "weights", self.w)

    def expected(self, masked=False):
        ranks, losses = [], []
        for items, shops, prices in self.sessions[2:]:
            scores = scores_after(self.w, items[:-1], shops[:-1], prices[:-1], masked=masked)
            ranks.append(1 + np.argsort(-scores).tolist().index(items[-1]))
            losses.append(np.log(np.exp(scores).sum()) - scores[items[-1]])
        expected = {"examples": len(ranks), "loss": np.mean(losses)}
        for k in 10, 20:
            hits = np.array([rank for rank in ranks if rank <= k])
            expected[f"recall@{k}"] = len(hits) / len(ranks)
            expected[f"ndcg@{k}"] = (1 / np.log2(hits + 1)).sum() / len(ranks)
            expected[f"mrr@{k}"] = (1 / hits).sum() / len(ranks)
        return expected


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return Case(tmp_path_factory.mktemp("next-item"))


@pytest.mark.parametrize("placement", ["whole", "grid", "mpirun"])
def test_metrics_and_predictions_match_plain_loops(case, placement, tmp_path):
    executable = case.whole if placement == "whole" else case.grid
    launcher = (*MPIRUN, "-np", 4) if placement == "mpirun" else ()
    predicted = tmp_path / "items.jsonl"
    scores = evaluate(
        executable, case.weights, case.data, "--predict", predicted, launcher=launcher
    )
    assert scores == near(case.expected())
    assert read_metrics(predicted) == [
        {"row": row, "items": np.argsort(-scores_after(case.w, *session))[:20].tolist()}
        for row, session in enumerate(case.sessions)
        if len(session[0]) > 0
    ]


def test_a_saved_folder_is_a_model(case):
    saved = case.data.with_name("initial")
    assert check(saved, *MODEL[2:])["parameters"] == sum(w.size for w in case.w.values())


def test_equal_scores_recall_nothing_and_recommend_no_padding(case, tmp_path):
    weights = write_weights(tmp_path / "zero", {name: 0 * w for name, w in case.w.items()})
    scores = evaluate(case.grid, weights, case.data, "--predict", tmp_path / "items.jsonl")
    assert scores["loss"] == pytest.approx(np.log(VOCAB - 1))
    assert scores["recall@20"] == scores["mrr@20"] == 0
    assert read_metrics(tmp_path / "items.jsonl")[0]["items"] == list(range(1, 21))


def test_more_devices_do_not_change_the_experiment(case):
    flags = "--data", case.data, "--steps", 5, "--lr", 1e-4, "--init", case.weights
    split, whole = train(case.grid, *flags), train(case.whole, *flags)
    assert_same_training(split, whole)
    # The last device holds the last items, and padding.
    moves = [job.weights["items.weight"] - case.w["items.weight"] for job in (split, whole)]
    assert np.abs(moves[0][-1]).min() > 0
    np.testing.assert_allclose(*moves, atol=1e-6)


NEGATIVES, MASK_RATE = 7, 0.6
MASKED = f"objective=masked,mask_rate={MASK_RATE},negatives={NEGATIVES},dropout=0"


@pytest.fixture(scope="module")
def masked(case):
    flags = "--set", MASKED, "--optimizer", "lazy_adamw", "--microbatches", 2
    return build("next-item", case.data.with_name("masked"), *MODEL, *GRID, *flags)


def test_the_masked_model_ranks_all_items_for_a_hidden_last_one(case, masked, tmp_path):
    predicted = tmp_path / "items.jsonl"
    scores = evaluate(masked, case.weights, case.data, "--predict", predicted)
    assert scores == near(case.expected(masked=True))
    assert [line["items"] for line in read_metrics(predicted)] == [
        np.argsort(-scores_after(case.w, *session, masked=True))[:20].tolist()
        for session in case.sessions
        if len(session[0]) > 0
    ]


def test_the_masked_and_sampled_loss_matches_a_plain_loop(case, masked):
    hiding, *drawing = (partial(unit_numbers, step=1, turn=0, earlier_streams=i) for i in range(4))
    all_bands = bands(range(1, VOCAB), "log_uniform")
    chance = {item: 1 / len(all_bands) / len(band) for band in all_bands for item in band}
    negatives = draw_ids(drawing, all_bands, NEGATIVES)
    windows = [
        [column[start : start + LENGTH + 1][-LENGTH:] for column in session]
        for session in case.sessions
        for start in range(0, len(session[0]) - 1, LENGTH)
    ]
    losses = []
    for window, numbers in zip(windows, hiding((8, LENGTH)), strict=False):
        numbers = numbers[: len(window[0]) - 1]
        hidden = np.append((numbers < MASK_RATE) & (numbers < numbers.max()), True)
        scores = scores_at_each(case.w, *(np.where(hidden, 0, x) for x in window), causal=False)
        for own, item in zip(scores[hidden], window[0][hidden], strict=True):
            total = np.mean([np.exp(own[each]) / chance[each] for each in (item, *negatives)])
            losses.append(np.log(total) - own[item])
    assert len(losses) > 12
    flags = "--data", case.data, "--no-shuffle", "--steps", 1, "--init", case.weights
    assert_scalars_close(train(masked, *flags).losses, [np.mean(losses)])


@pytest.mark.parametrize("sampler", ["log_uniform", "uniform"])
def test_many_negatives_approach_the_full_softmax(case, sampler, tmp_path):
    settings = "--set", f"negatives=400000,sampler={sampler}"
    flags = "--data", case.data, "--steps", 1, "--init", case.weights
    sampled = train(build("next-item", tmp_path / "train", *MODEL, *settings), *flags)
    full = train(case.whole, *flags)
    # An item is drawn some thousands of times, so its count is off by a percent or two.
    assert sampled.losses == pytest.approx(full.losses, abs=0.01)
    assert_tensors_close(sampled.gradients, full.gradients, 0.03)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("negatives=-1", "0, for the full softmax"),
        ("sampler=uniform", "sampler needs negatives"),
        ("mask_rate=0.2", "needs objective=masked"),
        ("objective=masked,mask_rate=15", "from 0 to 1"),
        ("objective=masked,length=1", "length of 2 or more"),
    ],
)
def test_settings_that_make_no_sense_are_refused(settings, words):
    [error] = check("next-item", "--set", settings, status=1)["diagnostics"]
    assert words in error["message"]


def test_evaluation_gathers_no_scores():
    sizes = "--set", "vocab=1048576,d_model=8,length=2,batch=1", "--mesh", "model:8"
    peak = check("next-item", *sizes, "--eval-batch", 1024)["memory"]["peak"]
    assert peak < 1024 * 1048576 * 4 / 2


@needs_nvcc
def test_a_gpu_hides_and_draws_the_same_items(case, masked, tmp_path):
    flags = *MODEL, "--set", f"{MASKED},recommended=1", "--optimizer", "lazy_adamw"
    emulated = build_emulated("next-item", tmp_path / "train", *flags)
    flags = "--data", case.data, "--steps", 2, "--lr", 1e-4, "--init", case.weights
    assert_same_training(train(emulated, *flags), train(masked, *flags))
