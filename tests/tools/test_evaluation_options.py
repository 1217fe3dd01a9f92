"""What meshc says of --eval-batch, --feature and a model's metrics."""

import pytest
from support.commands import check, meshc, write_model


def test_a_batch_that_the_mesh_does_not_divide_has_fixes():
    flags = "--set", "layers=1,outer_batch=2", "--mesh", "batch:4", "--eval-batch", 20
    [error] = check("t5", *flags, status=1)["diagnostics"]
    assert error["code"] == "not-divisible"
    assert any("(from --eval-batch)" in note for note in error["notes"])
    assert [fix["args"] for fix in error["fixes"]] == [["--eval-batch", n] for n in ("24", "16")]
    [error] = check("t5", *flags, "--eval-batch", 9, status=1)["diagnostics"]
    assert (error["code"], "outer_batch" in error["message"]) == ("evaluation", True)


@pytest.mark.parametrize(
    ("batch", "rest", "code", "words"),
    [
        ('{"batch", 4}', "", "evaluation", "m.dim"),
        ('m.dim("batch", 4)', 'm.parameter("b", {batch}, ones());', "evaluation", "'b'"),
        ('m.dim("rows", 4)', "", "evaluation", "nothing to evaluate"),
        ('m.dim("batch", 4)', 'm.predict("p", sum(x));', "model-error", "row by row"),
        ('m.dim("batch", 4)', 'm.metric("m", x);', "model-error", "give a count"),
        ('m.dim("batch", 4)', 'm.metric("examples", x, x);', "model-error", "another name"),
    ],
)
def test_a_model_that_cannot_be_evaluated_says_why(batch, rest, code, words, tmp_path):
    body = f"""Dim batch = {batch};
      Tensor x = m.input("x", {{batch}}) * m.parameter("w", {{}}, ones());
      m.minimize(mean(x)); {rest}"""
    model = write_model(tmp_path / "model.cc", body)
    [error] = check(model, "--eval-batch", 2, status=1)["diagnostics"]
    assert error["code"] == code
    assert words in " ".join([error["message"], *error["notes"]])


def test_features_accumulate_on_the_command_line_and_in_a_manifest(tmp_path):
    plain = check("next-item", "--set", "d_model=16")["parameters"]
    features = "--feature", "city:9", "--feature", "price:float", "--feature", "city:5"
    assert check("next-item", "--set", "d_model=16", *features)["parameters"] == plain + 6 * 16
    manifest = tmp_path / "layouts.toml"
    manifest.write_text(
        '[[check]]\nmodel = "next-item"\nname = "a"\nset = { d_model = 16 }\n'
        'feature = ["city:5", "price:float"]\neval-batch = 2\n'
    )
    assert str(plain + 6 * 16) in meshc("check", manifest, "--format", "json").stdout


@pytest.mark.parametrize("feature", ["city", "city:0", ":4", "city:int"])
def test_a_malformed_feature_is_wrong_usage(feature):
    assert "NAME:SIZE" in meshc("check", "next-item", "--feature", feature, status=2).stderr


def test_a_feature_is_never_ignored():
    [error] = check("gpt2", "--feature", "city:5", status=1)["diagnostics"]
    assert "takes no features" in error["message"]
