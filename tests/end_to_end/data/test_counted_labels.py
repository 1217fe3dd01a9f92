"""Which of a row's tokens count: loss masks, packed rows, and what --truncate leaves."""

import numpy as np
import pyarrow as pa
import pytest
from support.commands import run
from support.training import train, write_tensors

from . import files
from .files import IGNORED, LENGTH, examples, padded, parquet, refusal

IDS = [[11, 12, 13, 14, 15], [21, 22, 23], [31, 32, 33, 34]]
MARKS = [[0, 0, 1, 1, 1], [0, 1, 0], [0, 1, 0, 1]]
LABELS = [[IGNORED, IGNORED, 13, 14, 15], [IGNORED, 22, IGNORED], [IGNORED, 32, IGNORED, 34]]
EXPECTED = [
    {"input_ids": padded(ids), "labels": padded(labels, padding=IGNORED)}
    for ids, labels in zip(IDS, LABELS, strict=True)
]


@pytest.mark.parametrize(
    ("name", "kind"),
    [("completion_mask", pa.int8()), ("assistant_masks", pa.bool_()), ("loss_mask", pa.float32())],
)
def test_a_mask_trains_as_the_labels_that_it_stands_for(gpt, tmp_path, name, kind):
    mask = pa.array(MARKS).cast(pa.list_(kind))
    masked = parquet(tmp_path / "masked", {"input_ids": IDS, name: mask})
    labelled = parquet(tmp_path / "labelled", {"input_ids": IDS, "labels": LABELS})
    assert examples(gpt, 3, "--data", masked) == EXPECTED
    losses = [train(gpt, "--data", path, "--steps", 2).losses for path in (masked, labelled)]
    assert losses[0] == losses[1]


def test_masks_and_labels_all_apply(gpt, tmp_path):
    columns = {
        "input_ids": [[9, 9, 11, 12, 13, 14, 15]],
        "attention_mask": [[0, 0, 1, 1, 1, 1, 1]],
        "position_ids": [[1, 1, 0, 1, 2, 3, 4]],
        "labels": [[9, 9, 11, 12, IGNORED, 14, 15]],
        "completion_mask": [[1, 1, 0, 0, 1, 1, 1]],
        "assistant_masks": [[1, 1, 1, 1, 1, 0, 1]],
    }
    assert examples(gpt, 1, "--data", parquet(tmp_path / "d", columns)) == [
        {"input_ids": padded(IDS[0]), "labels": padded([IGNORED] * 4 + [15], padding=IGNORED)}
    ]


def test_tensors_that_fit_their_inputs_are_masked_too(gpt, tmp_path):
    ids = np.array([padded(row) for row in IDS])
    tensors = {"input_ids": ids, "labels": ids, "loss_mask": [padded(row) for row in MARKS]}
    path = write_tensors(tmp_path / "d.safetensors", tensors)
    assert examples(gpt, 3, "--data", path) == EXPECTED


def test_a_mask_applies_to_a_target(t5, tmp_path):
    path = parquet(tmp_path / "d", {"input_ids": [[5]] * 3, "labels": IDS, "loss_mask": MARKS})
    assert [row["labels"] for row in examples(t5, 3, "--data", path)] == [
        padded(labels, 8, IGNORED) for labels in LABELS
    ]
    parquet(path, {"input_ids": IDS, "loss_mask": MARKS})
    flags = "--data", path, "--tokenizer", files.tokenizer(tmp_path / "tokenizer")
    assert "'loss_mask' leaves out tokens of row 0" in refusal(t5, *flags)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"loss_mask": [[0, 1, 0.5, 1]]}, "'loss_mask' holds 0.5 in row 0"),
        ({"loss_mask": [[0, 1]]}, "'loss_mask' has 2 values in row 0, but 'input_ids' has 4"),
        ({"assistant_masks": [[0] * 4]}, "a token that 'assistant_masks' marks"),
        ({"position_ids": [[0, 1, 0, 1]]}, "'position_ids' restarts at position 2 in row 0"),
        ({"position_ids": [[0, 1, 0, 1]], "labels": [[1] * 4]}, "packs several documents"),
        ({"attention_mask": [[1, 1, 2, 2]], "labels": [[1] * 4]}, "packs several documents"),
        ({"seq_lengths": [[2, 2]]}, "packs several documents"),
    ],
)
def test_what_cannot_be_honoured_is_refused(gpt, tmp_path, columns, words):
    path = parquet(tmp_path / "d", {"input_ids": [[1, 2, 3, 4]], **columns})
    assert words in refusal(gpt, "--data", path)


def test_positions_may_restart_in_the_padding(gpt, tmp_path):
    columns = {name: [values] for name, values in EXPECTED[0].items()}
    path = parquet(tmp_path / "d", {**columns, "position_ids": [padded(range(5))]})
    assert examples(gpt, 1, "--data", path) == EXPECTED[:1]


LONG = list(range(100, 100 + LENGTH + 4))
LATE = [IGNORED] * LENGTH + LONG[LENGTH:]


@pytest.mark.parametrize(
    "columns",
    [
        {"labels": [LATE, LABELS[0]]},
        # No token comes before the first, so its label does not count.
        {"labels": [[100, *LATE[1:]], LABELS[0]]},
        {"completion_mask": [[int(label != IGNORED) for label in LATE], MARKS[0]]},
    ],
)
def test_rows_whose_labels_are_all_cut_off_are_skipped(gpt, tmp_path, columns):
    table = pa.table({"input_ids": [LONG, IDS[0]], **columns})
    flags = "--data", parquet(tmp_path / "d", table), "--truncate"
    assert examples(gpt, 2, *flags) == [EXPECTED[0]] * 2
    check = run(gpt, *flags, "--check-data")
    assert "2 rows, 1 skipped, 1 examples" in check.stdout
    assert "skipped 1 rows" in check.stderr
    parquet(tmp_path / "d", table[:1])
    assert "--truncate cuts off every counted label in 1 rows" in refusal(gpt, *flags)
    predicted = "--eval-data", tmp_path / "d", "--truncate", "--predict", tmp_path / "out"
    assert len(examples(gpt, 2, *predicted)) == 1


def test_so_are_such_sequences_of_a_packed_row(bert, tmp_path):
    columns = {
        "input_ids": [LONG + IDS[0]],
        "masked_lm_positions": [[LENGTH + 1, len(LONG) + 2]],
        "masked_lm_ids": [[77, 88]],
        "packed_input_len": [[len(LONG), 5]],
        "packed_masked_lm_len": [[1, 1]],
    }
    rows = examples(bert, 9, "--eval-data", parquet(tmp_path / "d", columns), "--truncate")
    assert [(row["input_ids"], row["labels"][2]) for row in rows] == [(padded(IDS[0]), 88)]
