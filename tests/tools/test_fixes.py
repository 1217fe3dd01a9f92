"""Every fix that meshc offers makes the same command pass."""

import math

import pytest
from support.commands import check, meshc, write_model
from support.paths import ROOT, TWO_LAYER
from support.reports import SMALL_GPT2, apply_fixes, assert_at, codes, fixes, notes, refusal, sole

T5_INPUT = """\
  Dim outer = m.dim("outer_batch", 1), batch = m.dim("batch", 4), length = m.dim("length", 128);
  Dim vocab = m.dim("vocab", 32128), d_model = m.dim("d_model", 512);
  Tensor ids = m.input("inputs", {outer, batch, length}, vocab);
  Tensor table = m.parameter("embedding", {vocab, d_model}, normal(1));
  m.minimize(mean(square(gather(table, ids, vocab))));
  m.layout("batch:batch,vocab:model");"""

THREE_CAUSES = (
    *SMALL_GPT2,
    *("--set", "batch=6,heads=3,d_kv=8,vocab=61", "--mesh", "batch:4,model:2"),
)


def test_a_batch_of_4_on_8_cores(tmp_path):
    model = write_model(tmp_path / "t5_input.cc", T5_INPUT)
    command = model, "--devices", 8, "--model-parallelism", 1
    report = check(*command, status=1)
    [error] = [each for each in report["diagnostics"] if each["severity"] == "error"]

    assert error["message"] == (
        "Tensor dimension size not divisible by mesh dimension size: "
        "tensor_shape=Shape[outer_batch=1, batch=4, length=128] "
        "tensor_layout=TensorLayout(None, 0, None)"
    )
    assert_at(error, model, 'm.input("inputs"')
    for fact in (
        "the input 'inputs'",
        "batch has size 4 (from the model)",
        "the rule batch:batch (from the model)",
        "mesh dimension batch, of size 8 (from --devices",
        "other tensors have the same fault",
    ):
        assert fact in notes(error)
    assert {"--set batch=8", "--model-parallelism 2", "--model-parallelism 4"} <= set(fixes(error))
    assert apply_fixes({"diagnostics": [error]}, *command)


def test_all_causes_come_in_one_run_and_each_fix_cures_them_all():
    report = check(*THREE_CAUSES, status=1)
    assert codes(report) == ["not-divisible"] * 3
    for error, size in zip(report["diagnostics"], ("batch=6", "vocab=61", "heads=3"), strict=True):
        assert size in error["message"]
    offered = fixes(report["diagnostics"][0])
    for option in ("--set", "--pad", "--layout"):
        assert any(fix.startswith(option) for fix in offered)
    assert len(apply_fixes(report, *THREE_CAUSES)) == len(offered)


def test_causes_of_different_kinds_come_together():
    layout = "batch:x,batch:y,heads:x,d_kv:x,vocab:y,qkv:z"
    command = *SMALL_GPT2, "--set", "vocab=61", "--mesh", "x:2,y:2,z:3", "--layout", layout
    report = check(*command, status=1)
    kinds = {"ambiguous-rules", "shared-mesh-dimension", "not-divisible", "split-axis"}
    assert set(codes(report)) == kinds
    assert apply_fixes(report, *command)


def test_text_shows_the_shared_fixes_once():
    result = meshc("check", *THREE_CAUSES, status=1)
    before, after = result.stderr.split("each of these cures all 3 errors:\n")
    assert before.count("error[not-divisible]") == 3
    assert "fix:" not in before
    assert len(after.splitlines()) == len(fixes(check(*THREE_CAUSES, status=1)["diagnostics"][0]))


@pytest.mark.parametrize(
    "options",
    [
        ("--set", "batch=6", "--mesh", "batch:4"),
        ("--set", "batch=6,vocab=61", "--devices", 8, "--model-parallelism", 2),
        ("--set", "batch=6", "--mesh", "batch:4,spare:2", "--layout", "batch:batch,haeds:spare"),
    ],
)
def test_under_strict_no_fix_leaves_a_warning(options):
    command = *SMALL_GPT2, *options, "--strict"
    for fixed in apply_fixes(check(*command, status=1), *command):
        assert fixed["diagnostics"] == []


@pytest.mark.parametrize("limit", ["--memory-limit", "--communication-limit"])
def test_no_fix_breaks_a_limit(limit):
    command = *SMALL_GPT2, "--set", "batch=6", "--mesh", "batch:2,model:2", "--set", "vocab=61"
    unlimited = check(*command, status=1)
    costs = [
        fixed["memory"]["peak"]
        if limit == "--memory-limit"
        else sum(call["bytes"] * call["count"] for call in fixed["collectives"])
        for fixed in apply_fixes(unlimited, *command)
    ]
    assert min(costs) < max(costs)

    limited = check(*command, limit, min(costs), status=1)
    assert len(apply_fixes(limited, *command, limit, min(costs))) == costs.count(min(costs))


def test_the_nearest_sizes_that_divide_are_offered():
    error = refusal("not-divisible", "gpt2", "--mesh", "model:4")
    assert {"--set vocab=50260", "--set vocab=50256", "--pad vocab"} <= set(fixes(error))


def test_a_size_that_the_model_refuses_is_not_offered():
    # 768 is no multiple of 10 or of 15, the nearest head counts that divide.
    command = "gpt2", "--mesh", "model:5", "--layout", "heads:model"
    assert apply_fixes(check(*command, status=1), *command)


@pytest.mark.parametrize("devices", [512, 1024, 2048])
def test_other_meshes_keep_the_number_of_devices(devices):
    command = "gpt2", "--set", "heads=16,vocab=32128,batch=256", "--mesh", f"batch:{devices}"
    error = refusal("not-divisible", *command)
    meshes = [fix["args"] for fix in error["fixes"] if fix["args"][0] == "--mesh"]
    assert meshes
    for args in meshes:
        assert math.prod(check(*command, *args)["mesh"].values()) == devices


def test_a_printed_fix_can_be_pasted_into_a_shell():
    result = meshc("check", *SMALL_GPT2, "--mesh", "x:3", "--layout", "batch:x", status=1)
    assert "  fix: drop the rule batch:x: --layout ''" in result.stderr.splitlines()


def test_a_rule_by_position_survives_a_new_mesh():
    command = TWO_LAYER, "--set", "batch=3"
    error = sole(check(*command, status=1), "not-divisible")
    [mesh] = [fix["args"] for fix in error["fixes"] if fix["args"][0] == "--mesh"]
    assert check(*command, *mesh)["layout"] == "batch:rows,hidden:cols"


def test_a_mesh_that_needs_padding_is_offered_with_it():
    flags = "gpt2", "--set", "batch=4,layers=1", "--devices", 8
    [diagnostic] = check(*flags, status=1)["diagnostics"]
    offered = [fix["args"] for fix in diagnostic["fixes"]]
    for parallelism in "2", "4":
        assert ["--model-parallelism", parallelism, "--pad", "vocab"] in offered
    for args in offered:
        assert check(*flags, *args)["ok"]


def test_odd_heads_stay_whole_beside_a_padded_vocabulary():
    command = "gpt2", "--set", "d_model=1600,heads=25", "--mesh", "model:4"
    report = check(*command, status=1)
    [heads] = [each for each in report["diagnostics"] if "heads=25" in each["message"]]
    assert "heads splits evenly 1, 5 or 25 ways" in heads["notes"]
    assert "--layout d_ff:model,vocab:model --pad vocab" in fixes(heads)
    assert apply_fixes(report, *command)


@pytest.mark.parametrize(
    ("batch", "ways", "note"),
    [
        (1, 2, "batch cannot be split evenly"),
        (7, 2, "batch splits evenly 1 or 7 ways"),
        (720, 11, "batch splits evenly 6, 8, 9, 10, 12, 15, 16 or 18 ways, among others"),
    ],
)
def test_a_note_says_how_many_ways_would_divide(batch, ways, note):
    flags = "--set", f"batch={batch}", "--mesh", f"batch:{ways}"
    assert note in refusal("not-divisible", *SMALL_GPT2, *flags)["notes"]


def test_padding_that_cannot_be_taken_back_has_a_fix():
    layout = "--mesh", "x:4", "--layout", "p:x,q:x,u:x", "--pad", "p,q,u"
    command = ROOT / "tests/cases/padded_reshape.cc", *layout
    report = check(*command, status=1)
    assert codes(report) == ["cannot-pad"] * 2
    assert apply_fixes(report, *command)


def test_too_many_errors_to_cure_one_by_one_have_a_fix(tmp_path):
    body = """
      Tensor loss = sum(m.parameter("fine", {{"fine", 4}}, ones()));
      for (int i = 0; i < 100; ++i) {
        const std::string name = "d" + std::to_string(i);
        loss += sum(roll(m.parameter(name, {{name, 3}}, ones()), {name, 3}, 1));
        m.split({name, 3}, "x");
      }
      m.split({"fine", 4}, "x");
      m.minimize(loss);"""
    command = write_model(tmp_path / "many.cc", body), "--mesh", "x:2", "--strict"
    assert [fixed["layout"] for fixed in apply_fixes(check(*command, status=1), *command)] == [
        "fine:x"
    ]
