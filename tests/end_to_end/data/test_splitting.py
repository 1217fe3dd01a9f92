"""Where one file ends and the next starts changes no example."""

import numpy as np
import pytest
from support.commands import run
from support.launchers import MPIRUN
from support.training import initial_weights, read_metrics, train

from . import files
from .files import LENGTH, VOCAB, examples, joined, megatron, parquet

RANDOM = np.random.default_rng(0)
CUTS = [0, 1, 1, 2, 170, 171, 900, 1500]


def documents(longest):
    return [RANDOM.integers(10, VOCAB - 10, RANDOM.integers(0, longest)) for _ in range(CUTS[-1])]


# More than the blocks that a shuffle mixes at once.
DOCUMENTS = documents(1600)


def whole_and_split(folder, write, rows):
    for name, cuts in ("whole", [0, len(rows)]), ("split", CUTS):
        (folder / name).mkdir()
        for number in range(len(cuts) - 1):
            write(folder / name / str(number), rows[cuts[number] : cuts[number + 1]])
    return folder / "whole", folder / "split"


def lists(prefix, rows):
    parquet(prefix, {"input_ids": files.int_lists(rows)})


def pair(prefix, rows):
    megatron(prefix, rows or [[]])


def labelled(prefix, rows):
    parquet(prefix, dict.fromkeys(("input_ids", "labels"), files.int_lists(rows)))


@pytest.mark.parametrize("write", [lists, pair, labelled])
def test_the_shuffle_and_the_held_out_share(gpt, tmp_path, write):
    flags = ("--truncate", "--eval-fraction", 0.1)
    whole, split = (
        [row["input_ids"] for row in examples(gpt, 1400, "--data", data, *flags, shuffle=True)]
        for data in whole_and_split(tmp_path, write, DOCUMENTS)
    )
    assert whole == split


def test_pairs_of_sentences(bert, tmp_path):
    flags = ("--tokenizer", files.tokenizer(tmp_path / "tokenizer"))
    whole, split = (
        examples(bert, 300, "--data", data, *flags, shuffle=True)
        for data in whole_and_split(tmp_path, lists, DOCUMENTS)
    )
    assert whole == split


def test_ranks_that_divide_the_files_find_the_same_order(events, split_events, tmp_path):
    whole, split = whole_and_split(tmp_path, lists, DOCUMENTS)
    flags = [
        word for name in ("item", "kind", "price") for word in ("--column", f"{name}=input_ids")
    ]
    flags += ["--steps", 10]
    expected = train(events, "--data", whole, *flags).losses
    losses = train(split_events, "--data", split, *flags, launcher=(*MPIRUN, "-np", 4)).losses
    assert losses == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("write", [lists, pair])
def test_only_the_end_of_all_files_is_left_out_and_counted(gpt, tmp_path, write):
    write(tmp_path / "a", [np.arange(10), []])
    write(tmp_path / "b", [np.arange(10, 35)])
    assert joined(examples(gpt, 9, "--eval-data", tmp_path)) == list(range(2 * LENGTH))
    job = run(gpt, "--steps", 0, "--eval-data", tmp_path)
    check = run(gpt, "--check-data", "--eval-data", tmp_path)
    assert "evaluation of 2 examples" in job.stdout
    assert "all 2 files: 3 rows, 1 skipped, 2 examples" in check.stdout
    for notes in job.stderr, check.stderr:
        assert f"left out 3 tokens at the end of {tmp_path}" in notes
        assert "skipped 1 " in notes


@pytest.mark.parametrize("write", [lists, pair])
def test_a_prediction_names_the_row_in_which_it_starts(tokens, tmp_path, write):
    rows = documents(100)
    _, split = whole_and_split(tmp_path, write, rows)
    start = "--steps", 0, "--init", initial_weights(tokens)
    run(tokens, *start, "--eval-data", split, "--predict", tmp_path / "out")
    lines = read_metrics(tmp_path / "out")
    numbers = np.arange(len(rows))
    if write is pair:
        numbers[1:] += 1  # Its second file holds an empty document.
    owners = np.repeat(numbers, [len(row) for row in rows])
    assert [line["row"] for line in lines] == owners[:-1:2].tolist()
    assert joined(lines, "ids") == np.concatenate(rows)[: 2 * len(lines)].tolist()
