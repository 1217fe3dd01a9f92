"""Private memory does not grow with the data."""

import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from .files import VOCAB, megatron, parquet

ROWS, WIDTH = 1000, 500


def most_private_memory(*command) -> int:
    most = 0
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            most = max([most, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
            time.sleep(0.002)
    assert process.returncode == 0
    return most


def one_row_group(folder, tokens, name="d", **options):
    column = pa.FixedSizeListArray.from_arrays(tokens.ravel(), WIDTH)
    parquet(folder / f"{name}.parquet", {"input_ids": column}, **options)


def row_groups(folder, tokens):
    one_row_group(folder, tokens, row_group_size=ROWS)


def small_row_groups_of_many_columns(folder, tokens):
    column = pa.FixedSizeListArray.from_arrays(tokens.ravel(), WIDTH)
    others = {f"other{number}": np.arange(len(column)) for number in range(10)}
    parquet(folder / "d.parquet", {"input_ids": column, **others}, row_group_size=5)


def many_files(folder, tokens):
    for number, part in enumerate(np.split(tokens, len(tokens) // ROWS)):
        one_row_group(folder, part, number)


def megatron_pair(folder, tokens):
    megatron(folder / "set", tokens)


@pytest.mark.parametrize(
    "write",
    [one_row_group, row_groups, small_row_groups_of_many_columns, many_files, megatron_pair],
)
def test_ten_times_the_data_takes_a_fifth_more_memory_at_most(gpt, tmp_path, write):
    def memory(times):
        (folder := tmp_path / str(times)).mkdir()
        write(folder, np.random.default_rng(0).integers(0, VOCAB, (times * ROWS, WIDTH), np.int32))
        return most_private_memory(gpt, "--data", folder, "--steps", 300, "--threads", 1)

    small, large = memory(1), memory(10)
    print(f"{small} kB, then {large} kB")
    assert large <= 1.2 * small
