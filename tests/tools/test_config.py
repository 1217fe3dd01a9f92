"""`--config`, and `--set` over it."""

import json
import os
from pathlib import Path

import pytest
from support.commands import check, meshc
from support.paths import ROOT
from support.reports import assert_at, codes, notes, refusal

CONFIG = {
    "model_type": "gpt2",
    "n_embd": 48,
    "n_head": 6,
    "n_inner": None,
    "n_layer": 3,
    "n_positions": 20,
    "vocab_size": 101,
    "layer_norm_epsilon": 1e-5,
}
CLEAN = json.dumps(CONFIG, indent=2) + "\n"
SAME_SIZES = "d_model=48,heads=6,layers=3,length=20,vocab=101"

PUBLISHED = Path(os.environ.get("MESHC_CONFIGS", ROOT.parent / "shared/data/configs"))
needs_published = pytest.mark.skipif(
    not PUBLISHED.is_dir(), reason="published configs are absent; set MESHC_CONFIGS to their folder"
)


@pytest.fixture
def config(tmp_path):
    def write(content: str | bytes | dict):
        path = tmp_path / "config.json"
        text = json.dumps({**CONFIG, **content}) if isinstance(content, dict) else content
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.mark.parametrize(
    "variant",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param("\ufeff" + CLEAN, id="byte-order mark"),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(json.dumps(dict(reversed(CONFIG.items()))), id="key order"),
        pytest.param({"n_layer": 3.0}, id="whole float"),
        pytest.param({"use_cache": True, "notes": {"n_layer": ["caf\u00e9"]}}, id="other keys"),
    ],
)
def test_a_config_gives_the_sizes(config, variant):
    assert check("gpt2", "--config", config(variant)) == check("gpt2", "--set", SAME_SIZES)


@pytest.mark.parametrize(
    "names",
    [
        ("gelu_new", "gelu_fast", "gelu_accurate", "gelu_pytorch_tanh", "gelu_python_tanh"),
        ("gelu", "gelu_python"),
        ("silu", "swish"),
    ],
)
def test_an_activation_has_all_its_names(config, names):
    def program(name):
        flags = "--config", config({"activation_function": name}), "--emit", "build"
        return meshc("build", "gpt2", *flags).stdout.split("named.program")[1]

    assert len({program(name) for name in names}) == 1
    assert program(names[0]) != program("relu")


def test_set_overrides_the_config_wherever_it_stands(config):
    report = check("gpt2", "--set", "layers=5", "--config", config(CLEAN))
    assert report == check("gpt2", "--set", SAME_SIZES, "--set", "layers=5")


def test_a_shorter_length_keeps_the_configs_position_table(config):
    options = "gpt2", "--config", config(CLEAN)
    assert check(*options, "--set", "length=8")["parameters"] == check(*options)["parameters"]
    assert "20 positions" in refusal("model-error", *options, "--set", "length=21")["message"]


def test_each_value_names_where_it_came_from(config):
    path = config(CLEAN)
    options = "--config", path, "--set", "batch=3,vocab=100", "--mesh", "batch:2,model:4"
    batch, heads = check("gpt2", *options, status=1)["diagnostics"]
    assert "batch has size 3 (from --set)" in notes(batch)
    assert f'heads has size 6 (from "n_head" in {path})' in notes(heads)
    assert "of size 4 (from --mesh)" in notes(heads)


def test_a_config_never_gives_the_mesh(config):
    path = config({"model_parallelism": 32, "mesh_shape": "model:32", "layout": "heads:model"})
    assert check("gpt2", "--config", path, "--devices", 8)["mesh"] == {"batch": 8}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("model_type", "llama"),
        ("activation_function", "mish"),
        ("scale_attn_weights", False),
        ("scale_attn_by_inverse_layer_idx", True),
        ("add_cross_attention", True),
        ("tie_word_embeddings", False),
        ("attention_types", [[["global", "local"], 6]]),
        ("hidden_size", 48),
        ("n_layer", 0),
        ("n_layer", 2.5),
        ("n_layer", "3"),
        ("n_layer", 2**63),
        ("layer_norm_epsilon", True),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused_by_name(config, key, value):
    path = config({key: value})
    message = refusal("model-error", "gpt2", "--config", path)["message"]
    assert f'"{key}"' in message
    assert str(path) in message


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"n_head": 6,', '"n_head": 6,,'),
        ('"n_head": 6,', "'n_head': 6,"),
        ('"n_inner": null', '"n_inner": None'),
        ('"n_layer": 3,', '"n_layer": 3, // three'),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_malformed_json_names_file_and_line(config, old, new, line_end):
    path = config(CLEAN.replace(old, new).replace("\n", line_end))
    assert_at(refusal("config", "gpt2", "--config", path), path, new)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "not valid JSON"),
        (CLEAN[:40], "not valid JSON"),
        ('{"n_layer": 1e999}', "not valid JSON"),
        ("[1, 2]", "one JSON object"),
        ('{"n_layer": 2, "n_layer": 3}', '"n_layer" twice'),
        (CLEAN.encode("utf-16"), "UTF-16"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n", "git lfs pull"),
    ],
)
def test_a_file_that_is_no_config(config, text, reason):
    path = config(text)
    error = refusal("config", "gpt2", "--config", path)
    assert error["file"] == str(path)
    assert reason in error["message"]


@pytest.mark.parametrize(
    ("text", "reason"), [("{}", "no key that gpt2 reads"), ('{"N_Layer": 2}', 'spelled "n_layer"')]
)
def test_a_config_is_never_ignored(config, text, reason):
    assert reason in refusal("model-error", "gpt2", "--config", config(text))["message"]


def test_a_config_that_cannot_be_read(tmp_path):
    assert "No such file" in refusal("config", "gpt2", "--config", tmp_path / "absent")["message"]
    assert "directory" in refusal("config", "gpt2", "--config", tmp_path)["message"]


def test_an_unknown_setting():
    assert "did you mean 'layers'?" in notes(refusal("unknown-name", "gpt2", "--set", "layer=2"))


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("batch=0", "whole number"),
        ("batch=-4", "whole number"),
        ("batch=8k", "whole number"),
        ("batch=99999999999999999999", "whole number"),
        ("dropout=nan", "finite"),
        ("dropout=1", "below 1"),
        ("heads=7", "no multiple of heads"),
    ],
)
def test_a_bad_value(setting, reason):
    assert reason in refusal("model-error", "gpt2", "--set", setting)["message"]


@needs_published
def test_the_published_gpt2_config():
    assert check("gpt2", "--config", PUBLISHED / "gpt2-hf.json") == check("gpt2")


@needs_published
def test_the_published_configs_of_other_models_are_refused_by_a_key():
    others = [path for path in PUBLISHED.glob("*.json") if path.name != "gpt2-hf.json"]
    assert others
    for path in others:
        report = check("gpt2", "--config", path, status=1)
        assert codes(report) == ["model-error"]
        message = report["diagnostics"][0]["message"]
        assert any(f'"{key}"' in message for key in json.loads(path.read_text())), message
