"""What Mesh TensorFlow ignores in silence."""

import pytest
from support.commands import check, meshc, write_model
from support.paths import ROOT, TWO_LAYER
from support.reports import SMALL_GPT2, apply_fixes, assert_at, codes, fixes, notes, sole


@pytest.mark.parametrize(
    ("rule", "suggestion"), [("haeds:model", "heads"), ("heads:modle", "model")]
)
def test_a_misspelled_rule(rule, suggestion):
    command = *SMALL_GPT2, "--mesh", "model:2", "--layout", f"d_ff:model,{rule}"
    report = check(*command)
    warning = sole(report, "unused-rule", "warning")
    assert rule in warning["message"]
    assert f"did you mean '{suggestion}'?" in notes(warning)
    assert fixes(warning)[0] == "--layout d_ff:model,heads:model"
    assert [fixed["diagnostics"] for fixed in apply_fixes(report, *command)] == [[], []]


def test_a_rule_like_no_other_name_lists_the_names():
    report = check(*SMALL_GPT2, "--mesh", "x:2", "--layout", "batch:x,experts:x")
    assert "d_model" in notes(sole(report, "unused-rule", "warning"))
    assert report["layout"] == "batch:x"


def test_a_rule_that_names_one_absent_mesh_dimension_of_two():
    report = check(*SMALL_GPT2, "--mesh", "node:2", "--layout", "batch:node+gpu")
    assert "no dimension gpu" in notes(sole(report, "unused-rule", "warning"))


def test_a_models_own_rule_warns_at_its_line():
    warning = sole(check(TWO_LAYER, "--mesh", "all:2"), "unused-rule", "warning")
    assert_at(warning, TWO_LAYER, "m.split(hidden")


@pytest.mark.parametrize("mesh", ["", "batch:2", "model:2", "batch:2,model:2", "batch:2,spare:1"])
def test_a_built_in_layout_never_warns(mesh):
    assert check(*SMALL_GPT2, "--mesh", mesh, "--strict")["diagnostics"] == []


@pytest.mark.parametrize("parallelism", [1, 2])
def test_a_models_own_rules_may_name_what_devices_leaves_out(parallelism):
    mesh = "--devices", 2, "--model-parallelism", parallelism
    assert check(ROOT / "models/examples/classifier.cc", *mesh, "--strict")["diagnostics"] == []


def test_on_one_device_only_the_models_own_rules_may_name_any_mesh_dimension():
    assert check(TWO_LAYER, "--mesh", "", "--strict")["diagnostics"] == []
    sole(check(TWO_LAYER, "--mesh", "", "--layout", "batch:batch"), "unused-rule", "warning")


def test_a_models_misspelled_dimension_warns_on_one_device(tmp_path):
    body = 'm.minimize(sum(m.parameter("w", {Dim{"heads", 4}}, ones()))); m.layout("haeds:model");'
    warning = sole(check(write_model(tmp_path / "model.cc", body)), "unused-rule", "warning")
    assert warning["notes"] == ["no tensor has a dimension haeds; did you mean 'heads'?"]


def test_a_mesh_dimension_that_splits_nothing():
    command = *SMALL_GPT2, "--mesh", "batch:2,spare:4"
    report = check(*command)
    warning = sole(report, "idle-mesh-dimension", "warning")
    assert "spare" in warning["message"]
    assert "4 devices repeat each other's work" in notes(warning)
    assert all(fixed["diagnostics"] == [] for fixed in apply_fixes(report, *command))


def test_strict_makes_both_warnings_errors():
    command = *SMALL_GPT2, "--mesh", "x:2", "--layout", "bacth:x"
    lenient, strict = check(*command), check(*command, "--strict", status=1)
    assert codes(lenient) == codes(strict) == ["unused-rule", "idle-mesh-dimension"]
    assert {each["severity"] for each in lenient["diagnostics"]} == {"warning"}
    assert {each["severity"] for each in strict["diagnostics"]} == {"error"}
    assert fixes(strict["diagnostics"][0])[0] == "--layout batch:x"
    assert apply_fixes(strict, *command, "--strict")


def test_a_warning_goes_to_standard_error_beside_the_table():
    result = meshc("check", *SMALL_GPT2, "--mesh", "spare:2")
    assert "warning[idle-mesh-dimension]" in result.stderr
    assert "peak" in result.stdout
    assert "warning" not in result.stdout
