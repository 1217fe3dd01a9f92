"""Ids from JSON Lines, Arrow, .npy and .bin files, none of which needs Python."""

import json
import sys

import numpy as np
import pyarrow as pa
import pytest
from support.commands import run

from .files import IGNORED, LENGTH, arrow, examples, gzipped, joined, json_lines, padded, refusal

TOKENS = np.arange(10, 10 + 10 * LENGTH)
ROWS = [{"input_ids": [row, row + 1], "labels": [IGNORED, row + 1]} for row in range(1, 200)]
EXAMPLES = [
    {"input_ids": padded(row["input_ids"]), "labels": padded(row["labels"], padding=IGNORED)}
    for row in ROWS
]


@pytest.fixture(autouse=True)
def no_python(monkeypatch, tmp_path):
    monkeypatch.setenv("MESHC_PYTHON", str(tmp_path / "absent"))


def shard(path, signature, version, tokens):
    header = np.zeros(256, "<i4")
    header[:3] = signature, version, len(tokens)
    path.write_bytes(header.tobytes() + tokens.tobytes())
    return path


def test_arrays_of_tokens(gpt, tmp_path):
    np.save(tmp_path / "stream.npy", TOKENS.astype("u2"))
    np.save(tmp_path / "rows.npy", TOKENS.reshape(-1, 5))
    gzipped(tmp_path / "rows.npy")
    shard(tmp_path / "gpt2.bin", 20240520, 1, TOKENS.astype("<u2"))
    shard(tmp_path / "llama.bin", 20240801, 7, TOKENS.astype("<u4"))
    assert joined(examples(gpt, 99, "--eval-data", tmp_path)) == TOKENS.tolist() * 5


def test_a_bare_bin_needs_its_type(gpt, tmp_path):
    TOKENS.astype("<u4").tofile(path := tmp_path / "train.bin")
    assert "--token-type uint16" in refusal(gpt, "--data", path)
    assert "seems to be uint32" in refusal(gpt, "--data", path, "--token-type", "uint16")
    assert joined(examples(gpt, 10, "--data", path, "--token-type", "uint32")) == TOKENS.tolist()


def test_arrays_that_could_be_misread_are_refused(gpt, tmp_path):
    path = tmp_path / "d.npy"
    for array, words in [
        (TOKENS.astype("f4"), "of type '<f4'"),
        (TOKENS.astype(">u2"), "of type '>u2'"),
        (TOKENS.reshape(2, 2, -1), "shape (2, 2, 40)"),
        (TOKENS.reshape(2, -1).T, "stored by columns"),
    ]:
        np.save(path, array)
        assert words in refusal(gpt, "--data", path)
    path = shard(tmp_path / "d.bin", 20240520, 1, TOKENS.astype("<u2"))
    path.write_bytes(path.read_bytes()[:-2])
    assert "promises 160 tokens, but it has 159" in refusal(gpt, "--data", path)


def test_tables_of_ids_are_read_in_any_order(gpt, tmp_path):
    rows = [row | {"text": "unused"} for row in ROWS]
    table = pa.Table.from_pylist(rows)
    table = table.add_column(0, "kind", table["text"].dictionary_encode())
    narrow = table.set_column(1, "input_ids", table["input_ids"].cast(pa.list_(pa.int16(), 2)))
    (windows := tmp_path / "windows.jsonl").write_text(
        "\r\n\r\n".join(map(json.dumps, rows)), encoding="utf-8-sig"
    )
    for path in [
        windows,
        gzipped(json_lines(tmp_path / "d.jsonl", rows)),
        arrow(tmp_path / "stream.arrow", table),
        arrow(tmp_path / "d.feather", narrow, pa.ipc.new_file, compression="zstd"),
    ]:
        assert examples(gpt, len(ROWS), "--data", path) == EXAMPLES
        shuffled = examples(gpt, len(ROWS), "--data", path, shuffle=True)
        assert shuffled != sorted(shuffled, key=lambda row: row["input_ids"]) == EXAMPLES


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ({"input_ids": [1, 2.5]}, "d.jsonl:2: 'input_ids' holds 2.5"),
        ({"input_ids": [1, None]}, "d.jsonl:2: 'input_ids' holds null"),
        ({"ids": "a"}, "d.jsonl:2: no key 'input_ids'"),
        (ROWS[0], "d.jsonl:2: the first row lacks the key 'labels'"),
    ],
)
def test_bad_lines_are_named(gpt, tmp_path, second, words):
    path = json_lines(tmp_path / "d.jsonl", [{"input_ids": TOKENS.tolist()}, second])
    assert words in refusal(gpt, "--data", path)


def test_a_saved_folder_is_its_shards_and_not_its_caches(gpt, tmp_path):
    (folder := tmp_path / "train").mkdir()
    for name in "cache-0f.arrow", "data-00000-of-00001.arrow":
        path = arrow(folder / name, pa.Table.from_pylist(ROWS))
    (folder / "state.json").write_text(json.dumps({"_data_files": [{"filename": path.name}]}))
    (folder / "dataset_info.json").write_text("{}")
    assert len(examples(gpt, 999, "--eval-data", folder)) == len(ROWS)
    (tmp_path / "dataset_dict.json").write_text('{"splits": ["train", "test"]}')
    assert "holds the splits train, test; name the one" in refusal(gpt, "--data", tmp_path)
    path.write_bytes(path.read_bytes()[:-20])
    assert "truncated" in refusal(gpt, "--data", folder)


def test_python_parses_a_csv_of_ids(gpt, tmp_path, monkeypatch):
    monkeypatch.setenv("MESHC_PYTHON", sys.executable)
    (path := tmp_path / "d.csv").write_text("Input_IDs;labels\n[1, 2];-100 2\n\n[2 3];[-100,3]\n")
    assert examples(gpt, 2, "--data", path) == EXAMPLES[:2]
    path.write_text(path.read_text() + "3,4;4\n")
    assert "d.csv:5: 'input_ids' holds \"3,4\"" in refusal(gpt, "--data", path)


def test_the_check_warns_of_labels_that_are_shifted_already(gpt, tmp_path):
    def check(labels):
        path = json_lines(tmp_path / "d.jsonl", [{"input_ids": ids[:-1], "labels": labels}])
        return run(gpt, "--check-data", "--data", path).stdout

    ids = TOKENS[:9].tolist()
    assert "'labels' looks already shifted: 7 of 7" in check(ids[1:])
    assert "warning" not in check(ids[:-1])
