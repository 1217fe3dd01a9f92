"""The DPO example's margins are differences of the likelihoods that `llama` gives each answer."""

import json
import math

import numpy as np
import pytest
from support.cases import Case
from support.commands import build, check, run
from support.compare import assert_tensors_close
from support.evaluation import evaluations
from support.paths import ROOT
from support.training import train

from .data import files

BASE = Case("families/llama").folder
DPO = ROOT / "models/examples/dpo.cc"
ROWS, BETA = 4, 0.5
SIZES = "--config", BASE / "config.json", "--set", f"batch={ROWS},length=16", "--optimizer", "sgd"
ANSWERS = {"chosen": 1, "rejected": -1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Preferences as text, and each answer alone."""
    folder = tmp_path_factory.mktemp("dpo")
    files.tokenizer(folder / "tokenizer")
    rng = np.random.default_rng(0)
    rows = [
        {
            column: "".join(f"w{word} " for word in rng.integers(11, 30, rng.integers(1, 6)))
            for column in ("prompt", *ANSWERS)
        }
        for _ in range(ROWS)
    ]
    files.json_lines(folder / "rows.jsonl", rows)
    build("llama", folder / "llama", *SIZES)
    return folder


def likelihood_gap(folder, weights):
    """The mean over the rows of log p(chosen) - log p(rejected), and its gradient."""
    rows = list(map(json.loads, (folder / "rows.jsonl").read_text().splitlines()))
    gap, gradients = 0, {}
    for answer, sign in ANSWERS.items():
        flags = "--data", folder / "rows.jsonl", "--column", f"completion={answer}", "--steps", 1
        step = train(
            folder / "llama", *flags, "--init", weights, "--tokenizer", folder / "tokenizer"
        )
        weight = -sign * sum(len(row[answer].split()) + 1 for row in rows) / ROWS
        gap += weight * step.losses[0]
        gradients = {n: gradients.get(n, 0) + weight * g for n, g in step.gradients.items()}
    return gap, gradients


@pytest.mark.parametrize(
    "flags",
    [
        "--mesh batch:2,model:2 --zero 3",
        "--mesh s:2 --layout layers:s --microbatches 2",
        "--lora 2 --lora-targets all-linear --mesh x:2 --layout length:x",
    ],
)
def test_the_reference_stays_at_the_initial_weights(folder, flags, tmp_path):
    executable = build(DPO, tmp_path / "train", *SIZES, "--set", f"beta={BETA}", *flags.split())
    job = "--init", BASE, "--tokenizer", folder / "tokenizer", "--data", folder / "rows.jsonl"
    job += "--lr", 0.1
    before, gradients = likelihood_gap(folder, BASE)
    first = train(executable, *job, "--steps", 1, "--merge")
    assert first.losses == pytest.approx([math.log(2)])
    if "--lora" not in flags:
        assert_tensors_close(first.gradients, {n: -BETA / 2 * g for n, g in gradients.items()})

    job += "--checkpoint-dir", tmp_path / "job", "--metrics", tmp_path / "metrics.jsonl"
    run(executable, *job, "--steps", 2)
    run(
        executable,
        *job,
        "--steps",
        3,
        "--eval-data",
        folder / "rows.jsonl",
        "--save",
        tmp_path / "saved",
        "--merge",
    )
    after, _ = likelihood_gap(folder, tmp_path / "saved")
    assert after - before > 0.01
    margin = evaluations(tmp_path / "metrics.jsonl")[3]["margin"]
    assert margin == pytest.approx(BETA * (after - before), abs=1e-4)


def test_an_adapter_that_the_reference_would_lack_is_refused(tmp_path):
    executable = build(DPO, tmp_path / "train", *SIZES, "--lora", 2)
    run(executable, "--init", BASE, "--steps", 0, "--save", tmp_path / "adapter")
    flags = "--init", BASE, "--adapter", tmp_path / "adapter", "--data", "synthetic"
    assert "merge that first" in run(executable, *flags, status=1).stderr


def test_frozen_weights_need_no_copy():
    def parameters(model, *flags):
        return check(model, *SIZES, *flags)["memory"]["parameters"]

    assert parameters(DPO) == 2 * parameters("llama")
    assert parameters(DPO, "--lora", 2) == parameters("llama", "--lora", 2)
