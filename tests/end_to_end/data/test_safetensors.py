"""Tensors that are read as a table's columns."""

import numpy as np
from safetensors.numpy import save_file

from .files import refusal


def test_rows_of_no_width_are_refused_however_many(gpt, tmp_path):
    save_file({"input_ids": np.empty((2**50, 0), np.int32)}, tmp_path / "rows.safetensors")
    assert f"[{2**50}, 0]" in refusal(gpt, "--data", tmp_path / "rows.safetensors")
