"""Files that other projects wrote. MESHC_DATA names a folder with `parquet/` and `megatron/`."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.commands import run
from support.paths import ROOT

from .files import examples, joined

DATA = Path(os.environ.get("MESHC_DATA", ROOT.parent / "shared/data"))
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason=f"there is no {DATA}; set MESHC_DATA")


def integer_columns():
    for path in sorted(DATA.glob("parquet/parquet-testing/*.parquet")):
        for field in pq.read_schema(path):
            kind = field.type
            while pa.types.is_list(kind):
                kind = kind.value_type
            if pa.types.is_integer(kind):
                yield pytest.param(path, field.name, id=f"{path.stem}-{field.name}")


def first_fault(rows) -> str | None:
    for number, row in enumerate(rows):
        for value in row:
            if isinstance(value, list):
                return "nested lists"
            if value is None:
                return f"null inside its list in row {number}"
            if not 0 <= value < 2**31 - 1:
                return f"holds {value} in row {number}"
    return None if any(rows) else "no rows that are usable"


@pytest.mark.parametrize(("path", "name"), list(integer_columns()))
def test_integer_columns_read_as_pyarrow_reads_them(tokens, path, name):
    cells = pq.read_table(path)[name].to_pylist()
    rows = [[] if cell is None else cell if isinstance(cell, list) else [cell] for cell in cells]
    flags = ("--data", path, "--column", f"input_ids={name}")
    if fault := first_fault(rows):
        assert fault in run(tokens, *flags, status=1).stderr
        return
    values = [value for row in rows for value in row]
    assert joined(examples(tokens, len(values) // 2, *flags)) == values[: len(values) // 2 * 2]


@pytest.mark.parametrize(
    ("name", "dtype", "documents"),
    [
        ("ag_news_prompt_targets_document", "<i4", 100),
        ("meg-gpt2-openwebtext_text_document", "<u2", 1000),
    ],
)
def test_megatron_pairs(tokens, name, dtype, documents):
    prefix = DATA / "megatron" / name
    values = np.fromfile(f"{prefix}.bin", dtype)
    report = run(tokens, "--data", prefix, "--check-data").stdout
    assert f"{documents} rows, 0 skipped" in report
    assert f"{len(values)} ids from {values.min()} to {values.max()}" in report
    shown = min(len(values) // 2, 5000)
    assert joined(examples(tokens, shown, "--data", prefix)) == values[: 2 * shown].tolist()
