"""Rows without labels are predicted as they stand."""

import numpy as np
import pytest
from support.commands import run
from support.training import initial_weights, read_metrics, write_tensors

from . import files
from .files import CLS, IGNORED, MASK, SEP, examples, padded, parquet

ROWS = [[CLS, 20, MASK, 21, MASK, SEP], [], [CLS, 22, 23, SEP], [CLS, MASK, SEP]]


def predictions(executable, data, *flags):
    out = data.with_name("out.jsonl")
    start = "--steps", 0, "--init", initial_weights(executable)
    job = run(executable, *start, "--eval-data", data, "--predict", out, *flags)
    return {line.pop("row"): line for line in read_metrics(out)}, job


@pytest.mark.parametrize("has_mask", [False, True])
def test_bert_fills_the_masks_that_are_there(bert, tmp_path, has_mask):
    mask = {"attention_mask": [[1] * len(row) for row in ROWS]} if has_mask else {}
    path = parquet(tmp_path / "d.parquet", {"input_ids": ROWS, **mask})
    flags = ("--tokenizer", files.tokenizer(tmp_path / "tokenizer"))
    shown = examples(bert, 9, "--eval-data", path, "--predict", tmp_path / "out", *flags)
    assert [row["input_ids"] for row in shown] == [padded(row) for row in ROWS if row]
    lines, job = predictions(bert, path, *flags)
    assert "predicted but not evaluated" in job.stderr
    assert {row: line["masked_lm_positions"] for row, line in lines.items()} == {
        row: padded(places, 4, -1) for row, places in {0: [2, 4], 2: [], 3: [1]}.items()
    }
    labels = [[30 if token == MASK else IGNORED for token in row] for row in ROWS]
    parquet(tmp_path / "labelled", {"input_ids": ROWS, "labels": labels})
    assert predictions(bert, tmp_path / "labelled")[0] == lines

    untold, job = predictions(bert, path)
    assert "give --tokenizer" in job.stderr
    for row, line in lines.items():
        assert untold[row]["next_sentence_label"] == line["next_sentence_label"]


def test_t5_gives_the_first_token_of_each_target(t5, tmp_path):
    rows = np.random.default_rng(0).integers(10, 900, (3, 5))
    columns = {"input_ids": list(rows), "labels": [[40, 41], None, [42]]}
    labelled, _ = predictions(t5, parquet(tmp_path / "labelled", columns))
    expected = {
        row: {"target_ids": padded(labelled[row]["target_ids"][:1], 8, IGNORED)} for row in range(3)
    }
    assert all(line["target_ids"][0] >= 0 for line in expected.values())
    tokenizer = ("--tokenizer", files.tokenizer(tmp_path / "tokenizer"))
    for path, flags in [
        (parquet(tmp_path / "d.parquet", {"input_ids": list(rows)}), ()),
        (write_tensors(tmp_path / "d.safetensors", {"input_ids": rows}), tokenizer),
    ]:
        lines, job = predictions(t5, path, *flags)
        assert lines == expected
        assert "only the first token" in job.stderr


def test_prompts_that_fit_are_predicted_apart(tokens, tmp_path):
    path = parquet(tmp_path / "d.parquet", {"input_ids": [[11], [], [12, 13], [14]]})
    lines, _ = predictions(tokens, path)
    assert lines == {0: {"ids": [11, 0]}, 2: {"ids": [12, 13]}, 3: {"ids": [14, 0]}}


def test_the_check_refuses_what_a_training_job_could_not_evaluate(t5, tmp_path):
    path = parquet(tmp_path / "d.parquet", {"input_ids": [[11, 12]]})
    flags = ("--eval-data", path, "--predict", tmp_path / "out")
    assert "no column 'labels'" in files.refusal(t5, "--data", "synthetic", *flags)
    run(t5, "--check-data", "--steps", 0, *flags)
