"""Parquet reads the same however it was written, and its faults are named."""

import numpy as np
import pyarrow as pa
import pytest
from support.commands import run
from support.training import write_tensors

from .files import LENGTH, VOCAB, examples, joined, parquet, refusal

RANDOM = np.random.default_rng(0)
DOCUMENTS = [RANDOM.integers(0, 128, RANDOM.integers(0, 700)).tolist() for _ in range(300)]
DOCUMENTS[0] = DOCUMENTS[150] = None
TOKENS = [token for document in DOCUMENTS for token in document or []]
ROWS = len(TOKENS) // LENGTH
SMALL_PAGES = {"data_page_size": 500, "write_batch_size": 100}


def encoded(encoding):
    return {"use_dictionary": False, "column_encoding": encoding, **SMALL_PAGES}


@pytest.fixture(scope="module")
def shuffled(gpt, tmp_path_factory):
    path = parquet(tmp_path_factory.mktemp("plain") / "d.parquet", {"input_ids": DOCUMENTS})
    assert joined(examples(gpt, ROWS, "--data", path)) == TOKENS[: ROWS * LENGTH]
    return examples(gpt, 300, "--data", path, shuffle=True)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (pa.list_(pa.int8()), {"compression": "none", **SMALL_PAGES}),
        (pa.list_(pa.uint8()), {"compression": "gzip", "row_group_size": 7}),
        (pa.large_list(pa.int16()), {"compression": "zstd", "data_page_version": "2.0"}),
        (pa.list_(pa.uint16()), {"compression": "brotli", "row_group_size": 170, **SMALL_PAGES}),
        (pa.list_(pa.uint32()), {"compression": "lz4", "use_compliant_nested_type": False}),
        (pa.large_list(pa.uint64()), {"dictionary_pagesize_limit": 200, **SMALL_PAGES}),
        (pa.list_(pa.field("id", pa.int32(), nullable=False)), encoded("DELTA_BINARY_PACKED")),
        (pa.list_(pa.int64()), {"data_page_version": "2.0", **encoded("BYTE_STREAM_SPLIT")}),
    ],
    ids=str,
)
def test_how_a_file_is_written_changes_nothing(gpt, shuffled, tmp_path, kind, options):
    columns = {"note": [1] * len(DOCUMENTS), "a/b": pa.array(DOCUMENTS, kind)}
    path = parquet(tmp_path / "no-extension", columns, **options)
    assert examples(gpt, 300, "--data", path, "--column", "input_ids=a/b", shuffle=True) == shuffled


def test_empty_and_null_rows_are_counted(gpt, tmp_path):
    path = parquet(tmp_path / "d.parquet", {"input_ids": [None, [5] * 9, [], [3] * 30, None]})
    assert "skipped 3 " in run(gpt, "--data", path, "--steps", 1).stderr
    assert run(gpt, "--data", path, "--check-data").stdout.splitlines() == [
        f"{path}: 5 rows, 3 skipped, 2 examples",
        "  input_ids: lengths 9 to 30, 39 ids from 3 to 5",
    ]


def test_a_tokenizers_padding_is_left_out_of_the_stream(gpt, tmp_path):
    rows = {"input_ids": [[1, 2, 9, 9]] * 8, "attention_mask": [[1, 1, 0, 0]] * 8}
    assert joined(examples(gpt, 1, "--data", parquet(tmp_path / "d.parquet", rows))) == [1, 2] * 8


def test_rows_with_labels_are_padded_not_joined(gpt, tmp_path):
    path = parquet(tmp_path / "d.parquet", {"input_ids": [[4, 5, 6]], "labels": [[-100, 5, 6]]})
    assert examples(gpt, 1, "--data", path) == [
        {"input_ids": [4, 5, 6] + [0] * 13, "labels": [-100, 5, 6] + [-100] * 13}
    ]


def test_prediction_needs_no_labels(tokens, tmp_path):
    path = write_tensors(tmp_path / "d.safetensors", {"input_ids": np.array([[4, 5]])})
    assert examples(tokens, 2, "--eval-data", path, "--predict", tmp_path / "out") == [
        {"source_row": 0, "input_ids": [4, 5], "labels": [-100, -100]}
    ]


GOOD = [1] * LENGTH


@pytest.mark.parametrize(
    ("column", "words"),
    [
        ([GOOD, None, [1, VOCAB]], ["holds 1000 in row 2 at position 1", "vocab=1000"]),
        ([GOOD, [-1]], ["holds -1 in row 1"]),
        ([GOOD, [2**32 + 1]], ["holds 4294967297 in row 1"]),
        (pa.array([GOOD, [2**64 - 100]], pa.list_(pa.uint64())), [f"holds {2**64 - 100} in row 1"]),
        ([GOOD, [], [1, 2, None]], ["null inside its list in row 2 at position 2"]),
        ([[GOOD]], ["nested lists"]),
        ([[1.0] * LENGTH], ["floats"]),
        (["text"], ["String"]),
    ],
)
def test_bad_values_are_named(gpt, tmp_path, column, words):
    path = parquet(tmp_path / "bad.parquet", {"input_ids": column})
    message = refusal(gpt, "--data", path)
    for word in [str(path), "'input_ids'", *words]:
        assert word in message


def test_bad_files_are_named(gpt, tmp_path):
    path = parquet(tmp_path / "d.parquet", {"ids": [GOOD], "day": [1]})
    assert "no column 'input_ids'; it holds: ids, day;" in refusal(gpt, "--data", path)
    for rows in ([], [None, []], [[1, 2]]):
        parquet(path, {"input_ids": pa.array(rows, pa.list_(pa.int32()))})
        assert "no rows that are usable" in refusal(gpt, "--data", path)

    parquet(path, {"input_ids": DOCUMENTS}, write_page_checksum=True, **SMALL_PAGES)
    whole = path.read_bytes()
    middle = len(whole) // 2
    path.write_bytes(whole[:middle])
    assert f"{path} is truncated" in refusal(gpt, "--data", path)
    path.write_bytes(whole[:middle] + bytes(50) + whole[middle + 50 :])
    assert "column 'input_ids' is damaged or truncated at row 1" in refusal(gpt, "--data", path)


def test_the_check_names_duplicates_and_every_bad_file(gpt, tmp_path):
    parquet(tmp_path / "a.parquet", {"input_ids": DOCUMENTS})
    parquet(tmp_path / "b.parquet", {"input_ids": DOCUMENTS[1:-1]})
    parquet(tmp_path / "c.parquet", {"input_ids": DOCUMENTS[::-1]}, compression="gzip")
    (tmp_path / "a.schema.json").write_text("{}")
    report = run(gpt, "--data", tmp_path, "--check-data").stdout
    assert report.count("is a duplicate") == 1
    assert f"c.parquet is a duplicate of {tmp_path / 'a.parquet'}" in report
    assert "all 3 files: 898 rows" in report
    both = ("--data", tmp_path / "a.parquet", "--eval-data", tmp_path / "c.parquet")
    assert "is a duplicate" in run(gpt, *both, "--check-data").stdout
    for name in "de":
        parquet(tmp_path / f"{name}.parquet", {"input_ids": [[VOCAB]]})
    assert run(gpt, "--data", tmp_path, "--check-data", status=1).stderr.count("holds 1000") == 2


def test_other_jobs_load_neither_arrow_nor_hdf5(gpt):
    loaded = run("env", "LD_DEBUG=libs", gpt, "--data", "synthetic", "--steps", 1).stderr
    assert "libc.so" in loaded
    assert "libarrow" not in loaded
    assert "libhdf5" not in loaded


def test_a_reader_that_does_not_load_says_what_to_install(gpt, tmp_path):
    (tmp_path / "libmeshc_parquet.so").touch()
    path = parquet(tmp_path / "d.parquet", {"input_ids": [GOOD]})
    result = run("env", f"LD_LIBRARY_PATH={tmp_path}", gpt, "--data", path, status=1)
    assert "pip install pyarrow" in result.stderr
