"""Images, as arrays of bytes or floats in each format."""

import h5py
import numpy as np
import pyarrow as pa
import pytest
from support.commands import build, write_model
from support.training import write_tensors

from .files import arrow, examples, json_lines, parquet, refusal

MODEL = """
  const Dim batch = m.dim("batch", 2), colors = m.dim("colors", 3);
  const Tensor image = m.input("image", {batch, colors, {"height", 4}, {"width", 5}});
  m.limit_values(image, 0, 255, R"(scale "them" {down})");
  m.minimize(mean(image * m.parameter("gain", {colors}, ones())));
"""
IMAGES = np.random.default_rng(0).integers(256, size=(5, 3, 4, 5), dtype=np.uint8)


def executable(colors):
    @pytest.fixture(scope="module")
    def built(tmp_path_factory):
        source = write_model(tmp_path_factory.mktemp("images") / "images.cc", MODEL)
        return build(source, source.with_name("train"), "--set", f"colors={colors}")

    return built


colored, gray = executable(3), executable(1)


def hdf5(folder, images):
    with h5py.File(folder / "d.h5", "w") as file:
        chunks = tuple(min(size, 2) for size in images.shape)
        file.create_dataset("image", data=images, chunks=chunks, compression="gzip")
    return folder / "d.h5"


def npy(folder, images):
    np.save(folder / "d.npy", np.ascontiguousarray(images))
    return folder / "d.npy"


def fixed_lists(folder, images):
    lists = pa.array(images.ravel())
    for size in reversed(images.shape[1:]):
        lists = pa.FixedSizeListArray.from_arrays(lists, size)
    return arrow(folder / "d.arrow", pa.table({"image": lists}))


def tensors(images):
    return pa.FixedShapeTensorArray.from_numpy_ndarray(np.ascontiguousarray(images))


LISTS = {
    "parquet": lambda folder, rows: parquet(
        folder / "d.parquet", {"image": rows}, row_group_size=2
    ),
    "arrow": lambda folder, rows: arrow(folder / "d.arrow", pa.table({"image": rows})),
    "jsonl": lambda folder, rows: json_lines(folder / "d.jsonl", [{"image": x} for x in rows]),
}
WRITERS = {
    "safetensors": lambda folder, x: write_tensors(folder / "d.safetensors", {"image": x}),
    "hdf5": hdf5,
    "npy": npy,
    "fixed lists": fixed_lists,
    "arrow tensors": lambda folder, x: arrow(folder / "d.arrow", pa.table({"image": tensors(x)})),
    "parquet tensors": lambda folder, x: parquet(folder / "d.parquet", {"image": tensors(x)}),
    **{name: lambda folder, x, w=write: w(folder, x.tolist()) for name, write in LISTS.items()},
}


def read(executable, path) -> np.ndarray:
    return np.array([row["image"] for row in examples(executable, len(IMAGES), "--data", path)])


@pytest.mark.parametrize("images", [IMAGES, np.float32(IMAGES / 8)], ids=["bytes", "floats"])
@pytest.mark.parametrize("name", WRITERS)
def test_arrays_are_read_as_they_are(name, images, colored, tmp_path):
    assert read(colored, WRITERS[name](tmp_path, images)).ravel().tolist() == [*images.ravel()]


@pytest.mark.parametrize("name", WRITERS)
def test_a_gray_image_needs_no_axis_for_its_color(name, gray, tmp_path):
    path = WRITERS[name](tmp_path, IMAGES[:, 0])
    assert read(gray, path).ravel().tolist() == [*IMAGES[:, 0].ravel()]


@pytest.mark.parametrize("name", WRITERS)
def test_colors_last_are_not_misread(name, colored, tmp_path):
    message = refusal(colored, "--data", WRITERS[name](tmp_path, IMAGES.transpose(0, 2, 3, 1)))
    assert "4, 5, 3]" in message
    assert "colors=3, height=4, width=5]" in message


@pytest.mark.parametrize("value", [-0.5, 255.5])
@pytest.mark.parametrize("name", WRITERS)
def test_a_value_past_the_models_limit_is_refused(name, value, colored, tmp_path):
    images = np.float32(IMAGES)
    images[1, 0, 1, 2] = value
    message = refusal(colored, "--no-shuffle", "--data", WRITERS[name](tmp_path, images))
    assert f"{value} in row 1 at position 7" in message
    assert 'values from 0 to 255; scale "them" {down}' in message


def test_synthetic_data_keeps_to_the_limit(colored):
    images = read(colored, "synthetic")
    assert images.min() == 0 < images.max()


@pytest.mark.parametrize("name", LISTS)
def test_flat_lists_are_in_row_major_order(name, colored, tmp_path):
    path = LISTS[name](tmp_path, IMAGES.reshape(len(IMAGES), -1).tolist())
    assert read(colored, path).ravel().tolist() == [*IMAGES.ravel()]


@pytest.mark.parametrize("name", LISTS)
def test_lines_of_different_lengths_are_refused(name, colored, tmp_path):
    rows = IMAGES.tolist()
    rows[3][1][2].append(rows[3][1][1].pop())
    assert "different lengths in row 3" in refusal(colored, "--data", LISTS[name](tmp_path, rows))


def test_a_truncated_array_is_refused(colored, tmp_path):
    path = npy(tmp_path, np.float16(IMAGES))
    assert read(colored, path).ravel().tolist() == [*IMAGES.ravel()]
    path.write_bytes(path.read_bytes()[:-2])
    assert "truncated" in refusal(colored, "--data", path)


def test_tensors_with_permuted_axes_are_refused(colored, tmp_path):
    column = pa.FixedShapeTensorArray.from_numpy_ndarray(IMAGES.swapaxes(2, 3))
    path = parquet(tmp_path / "d.parquet", {"image": column})
    assert "axes are permuted" in refusal(colored, "--data", path)
