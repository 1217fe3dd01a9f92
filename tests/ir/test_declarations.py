"""Config keys and rules, as a model declares them."""

from support.commands import check, write_model
from support.reports import assert_at, refusal

LOSS = 'm.minimize(sum(m.parameter("w", {a}, ones())));'


def test_a_config_may_only_suggest(tmp_path):
    body = 'const Dim a = m.dim("a", 4, suggestion_key("size"));\n'
    model = write_model(tmp_path / "suggested.cc", body + LOSS)
    config = tmp_path / "config.json"
    config.write_text('{"size": 6}')
    assert check(model, "--config", config)["parameters"] == 6


def test_a_value_from_set_needs_a_place_in_the_saved_config(tmp_path):
    body = 'const Dim a = m.dim("a", 4, "sizes.a");\n'
    model = write_model(tmp_path / "nested.cc", body + LOSS)
    config = tmp_path / "config.json"
    config.write_text('{"sizes": 5}')
    error = refusal("model-error", model, "--config", config, "--set", "a=6")
    assert f'"sizes" in {config} must be an object' in error["message"]


def test_a_bad_name_in_split_like_is_shown_at_its_line(tmp_path):
    body = 'const Dim a = m.dim("a", 4);\nm.split_like({"two words", 4}, a);\n'
    model = write_model(tmp_path / "following.cc", body + LOSS)
    assert_at(refusal("model-error", model), model, "split_like")
