"""The rows that a build with --pack gets."""

import itertools

import numpy as np
import pytest
from support.commands import build, run
from support.training import train

from .conftest import TINY
from .files import IGNORED, LENGTH, examples, json_lines, megatron, padded, parquet, refusal


def row_of(*documents, labels=None):
    labels = labels or documents
    return {
        "input_ids": padded([token for document in documents for token in document]),
        "labels": padded([x for own in labels for x in [IGNORED, *own[1:]]], padding=IGNORED),
        "position_ids": padded([place for own in documents for place in range(len(own))]),
    }


def documents_of(lengths):
    tokens = itertools.cycle(range(1, 998))
    return [list(itertools.islice(tokens, length)) for length in lengths]


def documents_in(rows):
    """Token 0 is padding."""
    documents = []
    for row in rows:
        for token, position in zip(row["input_ids"], row["position_ids"], strict=True):
            if token != 0 and position == 0:
                documents.append([])
            if token != 0:
                documents[-1].append(token)
    return documents


def test_documents_fill_rows_in_order_and_long_ones_are_cut(packed, tmp_path):
    a, b, c, d, e = documents = documents_of([7, 6, 4, 2 * LENGTH + 3, 13])
    expected = [row_of(a, b), row_of(c), row_of(d[:16]), row_of(d[16:32]), row_of(d[32:], e)]
    table = parquet(tmp_path / "d.parquet", {"input_ids": documents})
    for path in table, megatron(tmp_path / "set", documents):
        assert examples(packed, 5, "--data", path) == expected


def test_an_example_keeps_its_labels_and_is_not_cut_into_pieces(packed, tmp_path):
    documents = documents_of([3, 4, LENGTH + 1])
    labels = [[IGNORED, IGNORED, 3], *documents[1:]]
    path = parquet(tmp_path / "d.parquet", {"input_ids": documents, "labels": labels})
    assert "pass --truncate" in refusal(packed, "--data", path)
    assert examples(packed, 2, "--data", path, "--truncate") == [
        row_of(*documents[:2], labels=labels[:2]),
        row_of(documents[2][:LENGTH]),
    ]


@pytest.mark.parametrize("column", [{"position_ids": [0, 1, 0, 1, 2]}, {"seq_lengths": [2, 3]}])
def test_rows_that_are_packed_already_stay_as_they_are(packed, tmp_path, column):
    path = json_lines(tmp_path / "d.jsonl", [{"input_ids": [1, 2, 3, 4, 5], **column}] * 2)
    assert examples(packed, 2, "--data", path) == [row_of([1, 2], [3, 4, 5])] * 2


@pytest.mark.parametrize(
    ("column", "words"),
    [
        ({"position_ids": [1, 2, 1]}, "goes from 2 to 1"),
        ({"position_ids": [0, 0, 2]}, "goes from 0 to 2"),
        ({"seq_lengths": [1, 1]}, "adds up to 2"),
    ],
)
def test_unclear_boundaries_are_refused(packed, tmp_path, column, words):
    path = json_lines(tmp_path / "d.jsonl", [{"input_ids": [1, 2, 3], **column}])
    assert words in refusal(packed, "--data", path)


@pytest.fixture
def mixed_lengths(tmp_path):
    documents = documents_of(np.random.default_rng(0).integers(2, LENGTH, 6000))
    return documents, parquet(tmp_path / "d.parquet", {"input_ids": documents})


def test_a_shuffled_epoch_has_each_document_once_in_fuller_rows(packed, mixed_lengths):
    documents, path = mixed_lengths
    in_order = examples(packed, 10**6, "--eval-data", path)
    assert documents_in(in_order) == documents
    count = int(run(packed, "--check-data", "--data", path).stderr.split("into ")[1].split()[0])
    assert 0.95 * count * LENGTH < sum(map(len, documents)) < 0.8 * len(in_order) * LENGTH
    rows = examples(packed, 2 * count, "--data", path, shuffle=True)
    first, second = documents_in(rows[:count]), documents_in(rows[count:])
    assert first != second
    assert sorted(first) == sorted(second) == sorted(documents)


def test_another_mesh_resumes_with_the_same_rows(packed, mixed_lengths, tmp_path):
    flags = "--data", mixed_lengths[1], "--schedule", "constant", "--warmup-steps", 0
    whole = train(packed, *flags, "--steps", 6).losses
    flags += "--checkpoint-dir", tmp_path / "checkpoints"
    run(packed, *flags, "--steps", 3)
    split = build("gpt2", tmp_path / "split", "--set", TINY, "--pack", "--devices", 2)
    assert train(split, *flags, "--steps", 6).losses == pytest.approx(whole[3:], rel=1e-5)
