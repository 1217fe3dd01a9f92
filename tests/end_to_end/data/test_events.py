"""Sequences of items: their windows, features and shuffle, on any mesh."""

import numpy as np
import pyarrow as pa
import pytest
from support.commands import run
from support.launchers import Job
from support.training import read_metrics, train, write_tensors

from .files import IGNORED, examples, padded, parquet, refusal

FEATURES = ("--column", "kind=item", "--column", "price=item")


def sessions(lengths, first=1):
    ends = first + np.cumsum(lengths)
    return [list(range(end - length, end)) for end, length in zip(ends, lengths, strict=True)]


def test_windows_cover_each_transition_once(events, tmp_path):
    items = [[1, 2, 3, 4, 5, 6, 7], [8], None, [0, 9, 0, 10, 0], [11, 12, 13, 14, 15]]
    prices = [[item / 2 for item in row or []] for row in items]
    path = parquet(tmp_path / "d.parquet", {"item": items, "kind": range(5), "price": prices})
    windows = [([1, 2, 3, 4], 0), ([5, 6], 0), ([9], 3), ([11, 12, 13, 14], 4)]
    assert examples(events, 4, "--data", path) == [
        {
            "item": padded(window, 4),
            "next": padded([item + 1 for item in window], 4, IGNORED),
            "kind": padded([kind] * len(window), 4),
            "price": padded([item / 2 for item in window], 4),
        }
        for window, kind in windows
    ]
    assert "5 rows, 2 skipped, 4 examples" in run(events, "--data", path, "--check-data").stdout


def test_evaluation_and_prediction_keep_the_most_recent_items(events, tmp_path):
    parquet(tmp_path / "a.parquet", {"item": [[], [1, 2, 3, 4, 5, 6, 7], [8]]})
    parquet(tmp_path / "b.parquet", {"item": [None, [9, 10, 0]]})

    def seen(*flags):
        rows = examples(events, 9, "--eval-data", tmp_path, *FEATURES, *flags, shuffle=True)
        return [(row["source_row"], row["item"], row["next"]) for row in rows]

    assert seen() == [(1, [3, 4, 5, 6], [4, 5, 6, 7]), (4, [9, 0, 0, 0], padded([10], 4, IGNORED))]
    assert seen("--predict", tmp_path / "_out") == [
        (row, padded(items, 4), [IGNORED] * 4)
        for row, items in [(1, [4, 5, 6, 7]), (2, [8]), (4, [9, 10])]
    ]


def test_no_window_of_a_held_out_row_is_trained_on(events, tmp_path):
    items = sessions([10] * 40)
    parquet(tmp_path / "a.parquet", {"item": items[:7]})
    parquet(tmp_path / "b.parquet", {"item": items[7:]})
    flags = ("--data", tmp_path, *FEATURES, "--eval-fraction", 0.25)
    rows = examples(events, 30 * 3, *flags, shuffle=True)
    held = [row["source_row"] for row in rows if "source_row" in row]
    trained = [item for row in rows if "source_row" not in row for item in row["item"] if item]
    assert len(set(held)) == 10
    assert sorted(trained) == [i for n, row in enumerate(items) if n not in held for i in row[:-1]]


def test_padded_tensors_read_as_lists_do(events, tmp_path):
    rows = [[0, 0, 0, 5, 6, 7], [1, 2, 3, 4, 5, 6], [4, 3, 0, 0, 0, 0]]
    tensors = write_tensors(tmp_path / "d.safetensors", {"item": np.array(rows, np.int16)})
    lists = parquet(tmp_path / "d.parquet", {"item": [list(filter(None, row)) for row in rows]})
    assert examples(events, 4, "--data", tensors, *FEATURES) == examples(
        events, 4, "--data", lists, *FEATURES
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"kind": [[1, 2], [1]]}, "'kind' has 1 values in row 1, but 'item' has 2"),
        ({"kind": [1, None]}, "'kind' is null in row 1"),
        ({"price": [[1.0, 2.0], [float("nan"), 1.0]]}, "'price' holds nan in row 1"),
        ({"item": [3, 4]}, "at least two ids"),
    ],
)
def test_bad_features_are_named(events, tmp_path, change, words):
    columns = dict.fromkeys(("item", "kind", "price"), ((1, 2), (3, 4))) | change
    assert words in refusal(events, "--data", parquet(tmp_path / "d.parquet", columns))


def test_only_absent_floats_get_the_advice_to_join_columns(events, tmp_path):
    def without(name):
        columns = {each: [[1, 2]] for each in ("item", "kind", "price") if each != name}
        return refusal(events, "--data", parquet(tmp_path / "d.parquet", columns))

    assert "one column of lists" in without("price")
    assert "one column of lists" not in without("kind")


def test_each_epoch_of_many_blocks_is_another_permutation(events, tmp_path):
    # Padding makes each row large, so that few rows fill more blocks than are mixed at once.
    rows = 1200
    items = np.zeros((rows, 400), np.int32)
    items[:, 7] = items[:, 300] = np.arange(1, rows + 1)
    column = pa.FixedSizeListArray.from_arrays(items.ravel(), 400)
    parquet(tmp_path / "a.parquet", {"item": column[:1000]}, data_page_size=200)
    parquet(tmp_path / "b.parquet", {"item": column[1000:]}, row_group_size=33)
    shown = examples(events, 2 * rows, "--data", tmp_path, *FEATURES, shuffle=True)
    first, second = np.array([row["item"][0] for row in shown]).reshape(2, rows)
    assert sorted(first) == sorted(second) == list(range(1, rows + 1))
    assert np.mean(first == second) < 0.02
    assert np.mean(np.abs(np.diff(first)) < 10) < 0.1


def test_uneven_files_train_alike_on_any_mesh_and_resume(events, split_events, tmp_path):
    (data := tmp_path / "data").mkdir()
    lengths = np.random.default_rng(0).integers(0, 12, 30)
    for name, part in {"a": lengths[:1], "b": lengths[1:25], "c": lengths[25:]}.items():
        column = pa.array(sessions(part, ord(name)), pa.list_(pa.int64()))
        parquet(data / f"{name}.parquet", {"item": column})
    flags = ("--data", data, *FEATURES, "--seed", 3)
    expected = train(events, *flags, "--steps", 30).losses
    assert len(set(expected)) == 30

    flags += ("--checkpoint-dir", tmp_path / "state", "--metrics", tmp_path / "metrics")
    run(split_events, *flags, "--steps", 11)
    with Job(tmp_path).launch("mpirun", 4, split_events, *flags, "--steps", 30) as job:
        job.wait()
    losses = [line["loss"] for line in read_metrics(tmp_path / "metrics") if "loss" in line]
    assert losses == pytest.approx(expected, rel=1e-5)
