"""HDF5 files that the library cannot read, or misreads."""

import h5py
import numpy as np
import pytest
from support.commands import run

from .files import LENGTH, examples, joined, refusal

ROWS = np.arange(20 * LENGTH, dtype="i2").reshape(20, LENGTH) % 50


def write_lists(path, **options):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("input_ids", (len(ROWS),), h5py.vlen_dtype("i2"), **options)
        for number, row in enumerate(ROWS):
            dataset[number] = row
    return path


def test_lists_with_lzf(gpt, tmp_path):
    path = write_lists(tmp_path / "d.h5", compression="lzf")
    assert joined(examples(gpt, len(ROWS), "--data", path)) == ROWS.ravel().tolist()


def test_lzf_that_shrinks_a_chunk_a_lot(gpt, tmp_path):
    rows = np.tile(ROWS[1], (5000, 1))
    with h5py.File(tmp_path / "d.h5", "w") as file:
        dataset = file.create_dataset("input_ids", data=rows, chunks=rows.shape, compression="lzf")
        assert dataset.id.get_storage_size() * 32 < rows.nbytes
    assert joined(examples(gpt, len(rows), "--data", tmp_path / "d.h5")) == rows.ravel().tolist()


@pytest.mark.parametrize(
    "chunk", [b"\x1f\0", b"\0\0\x20\xff", b"\0\0\xe0"], ids=["literal", "distance", "length"]
)
def test_damaged_lzf_is_refused(gpt, tmp_path, chunk):
    path = tmp_path / "d.h5"
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("input_ids", data=ROWS, chunks=ROWS.shape, compression="lzf")
        dataset.id.write_direct_chunk((0, 0), chunk)
    assert str(path) in refusal(gpt, "--data", path)


def test_the_latest_format_is_read_or_named(gpt, tmp_path):
    path = tmp_path / "d.h5"
    with h5py.File(path, "w", libver="latest") as file:
        file["plain"] = ROWS
        file.create_dataset("input_ids", data=ROWS, compression="gzip")
    rows = examples(gpt, len(ROWS), "--data", path, "--column", "input_ids=plain")
    assert joined(rows) == ROWS.ravel().tolist()
    # h5py brings its own HDF5, which may be newer than the reader's.
    check = run(gpt, "--data", path, "--check-data", status=None)
    assert check.returncode == 0 or "without libver='latest'" in check.stderr


# Lists lie in a heap. Before it stands the last row's index there, and after its header the first
# object's index and size.
@pytest.mark.parametrize(
    ("offset", "damage"), [(-4, b"\0\0\0\x7f"), (16, bytes(16))], ids=["crash", "loop"]
)
def test_damage_that_the_library_does_not_survive_is_named(gpt, tmp_path, offset, damage):
    path = write_lists(tmp_path / "d.h5")
    whole = path.read_bytes()
    place = whole.index(b"GCOL") + offset
    path.write_bytes(whole[:place] + damage + whole[place + len(damage) :])
    assert f"error: {path}" in run(gpt, "--data", path, status=1).stderr


@pytest.mark.parametrize("chunks", [None, (5, LENGTH)])
def test_rows_that_were_never_written_are_not_zeros(gpt, tmp_path, chunks):
    path = tmp_path / "d.h5"
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("input_ids", (2**40, LENGTH), "i2", chunks=chunks)
        if chunks:
            dataset[: len(ROWS)] = ROWS
    assert f"{path}: column 'input_ids' claims {2**40} rows" in refusal(gpt, "--data", path)


def test_rows_of_no_width_are_refused_however_many(gpt, tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file.create_dataset("input_ids", (2**50, 0), "i2")
    assert "hold no values" in refusal(gpt, "--data", tmp_path / "d.h5")
