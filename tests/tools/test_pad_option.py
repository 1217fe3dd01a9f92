"""What `--pad` accepts and refuses. The end-to-end tests compare its results."""

import pytest
from support.commands import check, write_model
from support.reports import SMALL_GPT2, assert_at, check_entries, fixes, notes, refusal, sole

BODY = """\
  Dim a = m.dim("a", 6), other = m.dim("other", 6);
  const std::string op = m.choice("op", {"shift", "merge", "roll", "slice", "concat", "pad"});
  Tensor x = m.parameter("w", {a}, ones());
  if (op == "shift") x = shift(x, a, 1);
  if (op == "merge") x = reshape(x, {{"p", 2}, {"q", 3}});
  if (op == "roll") x = roll(x, a, 1);
  if (op == "slice") x = slice(rename(x, a, other), other, 1, 1);
  if (op == "concat") x = concat({rename(x, a, other), constant(1, {other})}, other);
  if (op == "pad") x = pad(rename(x, a, other), other, 1, 0);
  m.minimize(sum(x));
  m.mesh({{"x", 4}});
  m.split(a, "x");"""

REASONS = {
    "merge": "cannot pad a from 6 to 8 exactly: a reshape merges or divides it",
    "roll": "cannot pad a from 6 to 8 exactly: a roll wraps around it",
    "slice": "cannot pad other from 6 to 8 exactly: a slice works along it",
    "concat": "cannot pad other from 6 to 8 exactly: a concat works along it",
    "pad": "cannot pad other from 6 to 8 exactly: it would outgrow the tensor that it is a part of",
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("pad") / "inexact.cc", BODY)


@pytest.fixture(scope="module")
def reports(model):
    entries = {op: {"set": f"op={op}", "pad": "a"} for op in ("shift", *REASONS)}
    return check_entries(model, {**entries, "unpadded": {"set": "op=roll"}})


@pytest.mark.parametrize("op", REASONS)
def test_inexact_padding_is_refused_with_its_reason(model, reports, op):
    error = sole(reports[op], "cannot-pad")
    assert error["message"] == REASONS[op]
    assert_at(error, model, f'if (op == "{op}")')
    assert ("renamed" in notes(error)) == ("other" in REASONS[op])


def test_a_refusal_offers_other_fixes(reports):
    assert "--set a=8" in fixes(sole(reports["roll"], "cannot-pad"))


def test_a_shift_is_exact(reports):
    assert reports["shift"]["ok"]


def test_inexact_padding_is_not_offered(reports):
    offered = fixes(sole(reports["unpadded"], "not-divisible"))
    assert "--set a=8" in offered
    assert "--pad a" not in offered


@pytest.mark.parametrize("vocab", [50257, 30522])
@pytest.mark.parametrize("ways", [4, 7, 64])
def test_common_vocabularies_and_odd_heads_fit_any_mesh(vocab, ways):
    model = "gpt2", "--set", f"layers=2,vocab={vocab},d_model=1600,heads=25"
    padded = check(*model, "--mesh", f"model:{ways}", "--pad", "vocab,heads", "--pad", "d_ff")
    assert padded["diagnostics"] == []
    assert padded["parameters"] == check(*model)["parameters"]


def test_padding_takes_memory():
    options = *SMALL_GPT2, "--mesh", "model:4"
    padded = check(*options, "--set", "vocab=61", "--pad", "vocab")
    assert padded["memory"]["parameters"] == check(*options)["memory"]["parameters"]


def test_padding_a_dimension_that_divides_changes_nothing():
    options = *SMALL_GPT2, "--mesh", "model:4"
    assert check(*options, "--pad", "vocab") == check(*options)


def test_an_unknown_dimension():
    error = refusal("unknown-name", *SMALL_GPT2, "--pad", "vocabb")
    assert "did you mean 'vocab'?" in notes(error)
