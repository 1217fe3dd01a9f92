"""Which files a job trains on."""

import shutil

import pytest
from support.commands import run

from .files import examples, joined, megatron, parquet, refusal

TRAIN, TEST = list(range(10, 18)), list(range(50, 54))


@pytest.fixture
def folder(tmp_path):
    (data := tmp_path / "set/data").mkdir(parents=True)
    parquet(data / "train-0.parquet", {"input_ids": [TRAIN]})
    parquet(data / "test-0.parquet", {"input_ids": [TEST]})
    return data


def trained_on(tokens, *flags) -> set[int]:
    return set(joined([row for row in examples(tokens, 9, *flags) if "source_row" not in row]))


def test_the_files_of_an_evaluation_are_left_out_of_a_folder(tokens, folder, tmp_path):
    test = folder / "test-0.parquet"
    (tmp_path / "links").mkdir()
    (tmp_path / "links/soft").symlink_to(test)
    (tmp_path / "hard").hardlink_to(test)
    for named in test, folder / "../data/./test-0.parquet", tmp_path / "links", tmp_path / "hard":
        assert trained_on(tokens, "--data", folder.parent, "--eval-data", named) == set(TRAIN)
    job = run(tokens, "--data", folder, "--eval-data", test, "--steps", 1)
    assert f"training leaves out the files of --eval-data: {test}" in job.stderr
    assert "evaluation of 2 examples" in job.stdout
    assert "holds only the files of --eval-data" in refusal(
        tokens, "--data", folder.parent, "--eval-data", folder
    )


def test_a_megatron_pair_is_left_out_by_any_of_its_names(tokens, tmp_path):
    megatron(tmp_path / "train", [TRAIN])
    megatron(tmp_path / "test", [TEST])
    for name in "test", "test.bin", "test.idx":
        assert trained_on(tokens, "--data", tmp_path, "--eval-data", tmp_path / name) == set(TRAIN)


def test_what_is_named_for_both_is_used_for_both(tokens, folder):
    test = folder / "test-0.parquet"
    assert trained_on(tokens, "--data", test, "--eval-data", test) == set(TEST)
    assert trained_on(tokens, "--data", folder, "--eval-data", f"{folder}/") == {*TRAIN, *TEST}


def test_rows_that_are_held_out_may_not_come_twice(tokens, folder, tmp_path):
    train = folder / "train-0.parquet"
    (tmp_path / "link").symlink_to(train)
    shutil.copy(train, tmp_path / "copy")
    for again in train, folder, tmp_path / "link", tmp_path / "copy":
        assert "would be trained on" in refusal(
            tokens, "--data", train, again, "--eval-fraction", 0.25
        )
    assert trained_on(tokens, "--data", train, train) == set(TRAIN)
    # These differ only in the tokens, and files without rows repeat nothing.
    pairs = [[TRAIN], [TRAIN[::-1]], [[]], [[]]]
    prefixes = [megatron(tmp_path / str(number), rows) for number, rows in enumerate(pairs)]
    run(tokens, "--data", *prefixes, "--eval-fraction", 0.25, "--check-data")


def test_what_comes_with_tables_is_skipped(tokens, folder):
    for name in ["README.md", "LICENSE.txt", "LICENSE-MIT", "notes.TXT", "dataset_info.json"]:
        for place in folder, folder.parent:
            (place / name).write_text("Some words about the data.")
    (folder / "train-0.parquet").rename(folder / "license.parquet")
    assert trained_on(tokens, "--data", folder.parent, "--bytes") == {*TRAIN, *TEST}
    assert "LICENSE.txt" in run(tokens, "--data", folder, "--steps", 1).stderr
    (folder / "more.xls").write_text("input_ids\n1\n")
    assert "more.xls" in refusal(tokens, "--data", folder)


def test_a_folder_of_texts_loses_only_its_documents(tokens, tmp_path):
    for name, text in {"README.txt": "rr", "License.txt": "ll", "license_plates.txt": "ab"}.items():
        (tmp_path / name).write_text(text)
    assert trained_on(tokens, "--data", tmp_path, "--bytes") == set(b"ab")
    assert trained_on(tokens, "--data", tmp_path / "README.txt", "--bytes") == set(b"r")
