"""Builds and runs generating executables."""

import json
from pathlib import Path

import numpy as np

from support.commands import run

GENERATE = "--for", "generate"


def write_rows(path: Path, rows) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def generate(executable: Path, weights: Path, prompts, *flags, launcher=()) -> list[dict]:
    """A prompt is a list of ids, or a whole row."""
    rows = [row if isinstance(row, dict) else {"input_ids": row} for row in prompts]
    data, lines = write_rows(executable.with_suffix(".jsonl"), rows), executable.with_suffix(".out")
    run(*launcher, executable, "--init", weights, "--data", data, "--predict", lines, *flags)
    results = [json.loads(line) for line in lines.read_text().split("\n")[:-1]]
    assert [result["row"] for result in results] == list(range(len(rows)))
    return results


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
