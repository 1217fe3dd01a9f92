"""Parquet reads the same however it was written, and its faults are named."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.commands import run
from support.training import write_tensors

from .files import IGNORED, LENGTH, VOCAB, examples, int_lists, joined, padded, parquet, refusal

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


def test_hidden_tokens_leave_a_row_with_labels(gpt, tmp_path):
    ids = [[9, 9, 4, 5], [6, 7] + [9] * 20, [9]]
    masks = [[int(token != 9) for token in row] for row in ids]
    path = parquet(tmp_path / "d", {"input_ids": ids, "labels": ids, "attention_mask": masks})
    assert examples(gpt, 9, "--eval-data", path) == [
        {"source_row": row, "input_ids": padded(kept), "labels": padded(kept, padding=IGNORED)}
        for row, kept in enumerate([[4, 5], [6, 7]])
    ]


@pytest.mark.parametrize(
    ("model", "widths"),
    [
        ("gpt", {"input_ids": 9}),
        ("gpt", {"input_ids": 9, "labels": 9}),
        ("gpt", {"input_ids": 20, "labels": 20}),
        ("gpt", {"input_ids": LENGTH, "labels": LENGTH, "attention_mask": LENGTH}),
        ("t5", {"input_ids": 20, "labels": 3}),
        ("t5", {"input_ids": LENGTH, "labels": 8, "attention_mask": LENGTH}),
        ("bert", {"input_ids": 4, "labels": 4}),
    ],
)
def test_tensors_read_as_the_same_rows_in_parquet(request, tmp_path, model, widths):
    tensors = {name: np.arange(5 * width).reshape(5, width) for name, width in widths.items()}
    if "attention_mask" in tensors:
        tensors["attention_mask"] = np.tri(5, LENGTH, -1, np.int8)
    paths = (
        write_tensors(tmp_path / "d.safetensors", tensors),
        parquet(tmp_path / "d.parquet", {name: list(rows) for name, rows in tensors.items()}),
    )
    executable = request.getfixturevalue(model)
    stored, listed = (examples(executable, 9, "--eval-data", path, "--truncate") for path in paths)
    assert stored == listed


@pytest.mark.parametrize("compliant", [True, False])
def test_fields_of_structs_are_named_without_their_lists(tokens, tmp_path, compliant):
    columns = {
        "alone": [{"ids": [1, 2]}],
        "both": [{"ids": [3, 4], "inner": {"ids": [5, 6]}}],
        "events": [[{"id": 7}, {"id": 8}]],
    }
    path = parquet(tmp_path / "d.parquet", columns, use_compliant_nested_type=compliant)
    names = ["alone.ids", "both.ids", "both.inner.ids", "events.id"]
    assert f"it holds: {', '.join(names)};" in refusal(tokens, "--data", path)
    read = [examples(tokens, 1, "--data", path, "--column", f"input_ids={n}")[0] for n in names]
    assert joined(read) == list(range(1, 9))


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
        parquet(path, {"input_ids": int_lists(rows)})
        assert "no rows that are usable" in refusal(gpt, "--data", path)

    parquet(path, {"input_ids": DOCUMENTS}, write_page_checksum=True, **SMALL_PAGES)
    whole = path.read_bytes()
    middle = len(whole) // 2
    path.write_bytes(whole[:middle])
    assert f"{path} is truncated" in refusal(gpt, "--data", path)
    path.write_bytes(whole[:middle] + bytes(50) + whole[middle + 50 :])
    assert "column 'input_ids' is damaged or truncated at row 1" in refusal(gpt, "--data", path)


@pytest.mark.parametrize(
    ("total", "in_group", "words"),
    [
        (51, 50, "it claims 51 rows, but its row groups 50"),
        (50, 49, "it claims 50 rows, but its row groups 49"),
        (49, 49, "more rows than their row group claims"),
        (51, 51, "its pages end early"),
        (0, 0, "claims 0 rows, but 800 values"),
    ],
)
def test_the_counts_of_rows_must_agree(gpt, tmp_path, total, in_group, words):
    path = parquet(tmp_path / "d.parquet", {"input_ids": [GOOD] * 50})
    # In the footer, a count is the byte 0x16 and then its double.
    before, between, after = path.read_bytes().rsplit(b"\x16\x64", 2)
    path.write_bytes(before + bytes([22, 2 * total]) + between + bytes([22, 2 * in_group]) + after)
    footer = pq.read_metadata(path)
    assert (footer.num_rows, footer.row_group(0).num_rows) == (total, in_group)
    message = refusal(gpt, "--data", path)
    assert str(path) in message
    assert words in message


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
