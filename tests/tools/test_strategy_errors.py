"""A strategy that cannot work is refused with fixes that pass, and none is dropped in silence."""

import pytest
from support.commands import check, write_model
from support.reports import SMALL_GPT2, apply_fixes, assert_at, codes, fixes, notes, sole

PIPELINE = "--mesh", "stage:2", "--layout", "layers:stage"


@pytest.mark.parametrize(
    ("flags", "code", "words", "fix"),
    [
        (("--microbatches", 3), "microbatches", "8, which is no multiple of 3", "--set batch=9"),
        (("--microbatches", 4, "--devices", 4), "microbatches", "4 devices", "--microbatches 2"),
        ((*PIPELINE, "--set", "layers=1"), "not-divisible", "layers=1", "--set layers=2"),
        ((*PIPELINE, "--interleave", 2), "interleave", "2 stages times 2", "--set layers=4"),
        (("--interleave", 2), "interleave", "no pipeline", "--interleave 1"),
        (
            ("--mesh", "stage:2", "--layout", "layers:stage,vocab:stage"),
            "stage-axis",
            "vocab cannot be split over stage",
            "--layout layers:stage",
        ),
        (
            (*PIPELINE, "--set", "batch=1048576", "--microbatches", 2**20),
            "microbatches",
            "the limit is 1048576",
            "--microbatches 1",
        ),
    ],
)
def test_refused_with_checked_fixes(flags, code, words, fix):
    report = check(*SMALL_GPT2, *flags, status=1)
    error = sole(report, code)
    assert words in error["message"]
    assert fix in fixes(error)
    assert apply_fixes(report, *SMALL_GPT2, *flags)


def test_faults_of_layout_and_strategy_come_at_once():
    flags = "--mesh", "stage:3", "--layout", "layers:stage", "--microbatches", 5
    report = check(*SMALL_GPT2, *flags, status=1)
    assert codes(report) == ["not-divisible", "microbatches"]
    assert apply_fixes(report, *SMALL_GPT2, *flags)


def test_interleaving_may_not_give_the_first_stage_more_layers():
    flags = *SMALL_GPT2, *PIPELINE, "--interleave", 2
    check(*flags, "--set", "layers=5")
    assert codes(check(*flags, "--set", "layers=13", status=1)) == ["interleave"]


COUPLED = """  Dim batch = m.dim("batch", 8), other{"other", batch.size}, io{"io", 4};
  Tensor h = m.input("x", {batch, io}) * m.parameter("w", {io}, ones());
  switch (m.integer("way", 0)) {
    case 0: h = h - mean(h, batch); break;
    case 1: h = einsum(h, rename(h, batch, other), {batch, other}); break;
    case 2: h = h * shift(h, batch, 1); break;
    case 3: h = sqrt(sum(square(h))); break;
    default: h = m.stack(Dim{"layers", 2}, h, [&](Tensor y) { return y / max(y, batch); });
  }
  m.minimize(mean(sin(h)));"""


@pytest.mark.parametrize(
    ("way", "line", "op"),
    [
        (0, "case 0", "sum"),
        (1, "case 1", "einsum"),
        (2, "case 2", "shift"),
        (3, "case 3", "sum"),
        (4, "default", "max"),
    ],
)
def test_coupled_examples_name_the_op(way, line, op, tmp_path):
    model = write_model(tmp_path / "coupled.cc", COUPLED)
    error = sole(check(model, "--set", f"way={way}", "--microbatches", 2, status=1), "inseparable")
    assert f"microbatches cannot take the examples apart: this {op} " in error["message"]
    assert_at(error, model, line)
    assert fixes(error) == ["--microbatches 1"]
    assert ("is needed by" in notes(error)) == (op in ("sum", "max"))


def test_a_strategy_with_nothing_to_do_warns():
    warning = sole(check(*SMALL_GPT2, "--zero", 1), "idle-strategy", "warning")
    assert fixes(warning) == ["--zero 0"]
    assert codes(check(*SMALL_GPT2, "--zero", 1, "--strict", status=1)) == ["idle-strategy"]
