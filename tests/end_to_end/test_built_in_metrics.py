"""The language models' evaluation gives PyTorch's loss, in batches that do not divide the rows."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.cases import Case
from support.commands import build
from support.evaluation import evaluate, near
from support.training import write_tensors

PIPELINE = "--mesh", "batch:2,stage:2", "--layout", "batch:batch,layers:stage"


def accuracy(guesses, labels):
    return (guesses == labels)[labels != -100].mean()


def of_gpt2(data, predicted):
    return {"accuracy": accuracy(predicted["next_ids"][:, :-1], data["labels"][:, 1:])}


def of_bert(data, predicted):
    guesses = np.full_like(data["labels"], -100)
    for row, positions in enumerate(predicted["masked_lm_positions"]):
        guesses[row, positions[positions >= 0]] = predicted["masked_lm_ids"][row][positions >= 0]
    assert np.array_equal(guesses != -100, data["labels"] != -100)
    relations = predicted["next_sentence_label"], data["next_sentence_label"]
    return {
        "masked_lm_accuracy": accuracy(guesses, data["labels"]),
        "next_sentence_accuracy": accuracy(*relations),
    }


def of_t5(data, predicted):
    return {"accuracy": accuracy(predicted["target_ids"], data["labels"])}


@pytest.mark.parametrize(
    ("model", "more", "accuracies"),
    [
        ("gpt2", (*PIPELINE, "--microbatches", 2), of_gpt2),
        ("bert", ("--zero", 3), of_bert),
        ("t5", ("--set", "outer_batch=3"), of_t5),
    ],
)
def test_matches_reference_without_dropout(model, more, accuracies, tmp_path):
    case = Case(model)
    flags = *case.flags, "--set", "dropout=0.5"
    flags += "--mesh", "batch:2,model:2", "--eval-batch", 6, *more
    executable = build(model, tmp_path / "train", *flags)
    predicted = tmp_path / "predicted.safetensors"
    data = {name: rows[:8] for name, rows in load_file(case.batch).items()}
    first_batch = write_tensors(tmp_path / "batch.safetensors", data)
    scores = evaluate(executable, case.folder, first_batch, "--predict", predicted)
    loss = next(iter(case.runs.values()))["losses"][0]
    assert scores == near({"examples": 8, "loss": loss, **accuracies(data, load_file(predicted))})
