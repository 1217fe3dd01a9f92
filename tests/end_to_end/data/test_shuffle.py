"""Sorted data is well mixed from the first step on."""

import h5py
import numpy as np
import pytest
from support.training import write_tensors

from . import files
from .files import examples, parquet

CLASSES, ROWS, TAKEN = 100, 1_000_000, 10_000


def hdf5(path, columns):
    with h5py.File(path, "w") as file:
        file.update(columns)


def tensors(path, columns):
    write_tensors(path.with_suffix(".safetensors"), columns)


def assert_fair(classes):
    counts = np.bincount(classes, minlength=CLASSES) / (len(classes) / CLASSES)
    assert counts.min() > 0.5
    assert counts.max() < 1.5


@pytest.mark.parametrize("write", [parquet, hdf5, tensors])
def test_rows_sorted_by_class_come_in_equal_shares(tokens, tmp_path, write):
    numbers = np.arange(ROWS, dtype=np.int32)
    write(tmp_path / "d", {"input_ids": numbers, "labels": numbers})
    rows = examples(tokens, TAKEN, "--data", tmp_path, shuffle=True)
    taken = np.array([row["labels"][0] for row in rows])
    assert len(set(taken)) == TAKEN
    assert_fair(taken * CLASSES // ROWS)


def test_so_do_the_pieces_of_a_sorted_stream(tokens, tmp_path):
    path = parquet(tmp_path / "d", {"input_ids": np.repeat(np.arange(CLASSES), 60_000)})
    rows = examples(tokens, TAKEN, "--data", path, shuffle=True)
    assert_fair([row["input_ids"][0] for row in rows])


def test_an_epoch_has_each_window_of_each_row_once(events, tmp_path):
    lengths = np.random.default_rng(0).choice([0, 1, 3, 40, 3000], 100)
    items = files.int_lists(np.split(np.arange(1, 1 + lengths.sum()), np.cumsum(lengths)[:-1]))
    path = parquet(tmp_path / "d", dict.fromkeys(("item", "kind", "price"), items))
    windows = sum((length + 2) // 4 for length in lengths)
    ordered, shuffled = (
        [row["item"] for row in examples(events, windows, "--data", path, shuffle=shuffle)]
        for shuffle in (False, True)
    )
    assert len(set(map(tuple, ordered))) == windows
    assert sorted(shuffled) == ordered != shuffled
