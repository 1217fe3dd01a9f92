"""Megatron's .bin and .idx."""

from pathlib import Path

import numpy as np
import pytest
from support.commands import run

from .files import LENGTH, examples, joined, megatron, parquet, refusal

DOCUMENTS = [np.arange(5), np.arange(0), np.arange(40, 100), np.arange(3)]
TOKENS = np.concatenate(DOCUMENTS).tolist()[: 4 * LENGTH]


@pytest.mark.parametrize(
    ("dtype", "code"), [("u1", 1), ("i1", 2), ("<i2", 3), ("<i4", 4), ("<i8", 5), ("<u2", 8)]
)
def test_documents_are_joined_and_cut(gpt, tmp_path, dtype, code):
    rows = examples(gpt, 8, "--data", megatron(tmp_path / "set", DOCUMENTS, dtype, code))
    assert joined(rows) == joined(rows, "labels") == TOKENS * 2


def test_a_pair_counts_once_however_it_is_named(gpt, tmp_path):
    prefix = megatron(tmp_path / "set.v1_text_document", DOCUMENTS)
    pair = [f"{prefix}.bin", f"{prefix}.idx"]
    for paths in ([prefix], pair, pair[:1], pair[1:], [tmp_path]):
        assert run(gpt, "--check-data", "--data", *paths).stdout.splitlines() == [
            f"{prefix}.idx: 4 rows, 1 skipped, 4 examples",
            "  input_ids: lengths 3 to 60, 68 ids from 0 to 99",
        ]
    assert pair[0] in run(gpt, "--data", prefix, "--metrics", pair[0], status=1).stderr


def test_formats_mix_in_one_shuffle(gpt, tmp_path):
    megatron(tmp_path / "a", [np.arange(12 * LENGTH) // LENGTH])
    parquet(tmp_path / "b.parquet", {"input_ids": [[row] * LENGTH for row in range(12, 20)]})
    order = [row["input_ids"][0] for row in examples(gpt, 20, "--data", tmp_path, shuffle=True)]
    assert order != sorted(order) == list(range(20))


def test_a_fraction_of_the_examples_is_held_out(gpt, tmp_path):
    megatron(tmp_path / "a", [np.arange(12 * LENGTH) // LENGTH])
    parquet(tmp_path / "b.parquet", {"input_ids": [[row] * LENGTH for row in range(12, 20)]})
    flags = ("--data", tmp_path, "--eval-fraction", 0.2)
    rows = examples(gpt, 16, *flags, shuffle=True)
    assert sorted(row["input_ids"][0] for row in rows) == list(range(20))
    # The first 12 examples start in one document.
    held = [row["input_ids"][0] for row in rows[16:]]
    assert [row["source_row"] for row in rows[16:]] == [max(example - 11, 0) for example in held]
    assert "holds out 4 examples" in run(gpt, *flags, "--check-data").stdout
    assert "with --eval-fraction 0.01" in refusal(gpt, *flags, "--eval-fraction", 0.01)
    assert examples(gpt, 16, *flags, "--seed", 5, shuffle=True)[16:] == rows[16:]


def test_faults_are_named(gpt, tmp_path):
    prefix = megatron(tmp_path / "set", [*DOCUMENTS[:2], np.array([1, 5000]), np.arange(20)])
    assert "column 'input_ids' holds 5000 in row 2" in refusal(gpt, "--data", prefix)
    megatron(prefix, [np.arange(LENGTH), np.array([5000])])
    assert "holds 5000 in row 1" in refusal(gpt, "--data", prefix)
    assert "float" in refusal(gpt, "--data", megatron(prefix, DOCUMENTS, "<f4", 7))

    index, tokens = Path(f"{prefix}.idx"), Path(f"{prefix}.bin")
    for path, change, words in [
        (tokens, lambda whole: whole[:20], "set.bin is truncated: row 2"),
        (tokens, lambda whole: whole * 2, "not a pair"),
        (index, lambda whole: whole[:-1], "set.idx is truncated"),
        (index, lambda whole: whole[:20], "set.idx is truncated"),
        (index, lambda whole: b"TNTIDX\0\0" + whole[8:], "older"),
        (index, lambda whole: whole[:66] + b"\1" + whole[67:], "damaged: it puts row 2"),
    ]:
        megatron(prefix, DOCUMENTS)
        path.write_bytes(change(path.read_bytes()))
        assert words in refusal(gpt, "--data", prefix)
    index.unlink()
    assert f"has no {index}" in refusal(gpt, "--data", tokens)


def test_offsets_past_four_gibibytes(gpt, tmp_path):
    lengths = np.array([2**30, 2**30, 2**30, LENGTH], "<i4")
    prefix = megatron(tmp_path / "set", [[0]] * 4)
    index = Path(f"{prefix}.idx")
    whole = index.read_bytes()
    offsets = np.arange(4, dtype="<i8") * 2**31
    index.write_bytes(whole[:34] + lengths.tobytes() + offsets.tobytes() + whole[82:])
    with Path(f"{prefix}.bin").open("wb") as sparse:
        sparse.truncate(offsets[-1] + 2 * LENGTH - 2)
    message = run(gpt, "--data", prefix, status=1).stderr
    assert f"row 3 of column 'input_ids' ends at byte {3 * 2**31 + 2 * LENGTH}" in message
