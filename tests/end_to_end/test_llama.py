"""Llama agrees with transformers, and reads both spellings of its config."""

import json

import pytest
from safetensors.numpy import load_file
from support.commands import build, meshc, run
from support.compare import assert_scalars_close, assert_tensors_close
from support.paths import FIXTURES
from support.training import read_weights, train, write_weights

REFERENCE = FIXTURES / "llama"
CONFIG = json.loads((REFERENCE / "config.json").read_text())
OLDER = {key: value for key, value in CONFIG.items() if key != "rope_parameters"} | {
    "rope_theta": 500.0,
    "rope_scaling": None,
}
STEP = "--data", REFERENCE / "batch.safetensors", "--no-shuffle", "--steps", 1


def write_config(folder, config):
    (folder / "config.json").write_text(json.dumps(config))
    return folder / "config.json"


@pytest.mark.parametrize(
    ("config", "flags"),
    [
        (CONFIG, ""),
        (OLDER, "--mesh batch:2,model:2 --zero 3"),
        (CONFIG, "--mesh s:2,x:2,y:3 --layout layers:s,length:x,group:y --microbatches 2"),
    ],
    ids=["one device", "older config", "stages, context and groups"],
)
def test_agrees_with_transformers(config, flags, tmp_path):
    flags = "--config", write_config(tmp_path, config), *flags.split()
    training = train(build("llama", tmp_path / "train", *flags), "--init", REFERENCE, *STEP)
    expected = json.loads((REFERENCE / "expected.json").read_text())
    assert_scalars_close(training.losses, [expected["loss"]])
    assert_tensors_close(training.gradients, load_file(REFERENCE / "gradients.safetensors"))


@pytest.mark.parametrize("holder", ["rope_parameters", "rope_scaling"])
def test_scaled_rotations_and_a_padding_token_agree_with_transformers(holder, tmp_path):
    scaled = REFERENCE / "scaled"
    config = json.loads((scaled / "config.json").read_text())
    config[holder] = config.pop("rope_parameters")
    if holder == "rope_scaling":
        config["rope_theta"] = config[holder].pop("rope_theta")
        config["pad_token_id"] -= config["vocab_size"]
    weights = write_weights(tmp_path / "weights", read_weights(REFERENCE))
    flags = "--config", write_config(weights, config).parent, "--mesh", "model:2"
    executable = build("llama", tmp_path / "train", *flags)
    training = train(executable, "--init", weights, *STEP)
    expected = json.loads((scaled / "expected.json").read_text())
    assert_scalars_close(training.losses, [expected["loss"]])
    assert_tensors_close(training.gradients, load_file(scaled / "gradients.safetensors"))
    saved = json.loads((training.saved / "config.json").read_text())
    assert (saved[holder], saved["pad_token_id"]) == (config[holder], config["pad_token_id"])

    predicted = tmp_path / "next.jsonl"
    data = "--eval-data", REFERENCE / "batch.safetensors"
    run(executable, "--init", weights, "--steps", 0, *data, "--predict", predicted)
    rows = [json.loads(line)["next_ids"] for line in predicted.read_text().splitlines()]
    assert rows == expected["next_ids"]


def test_a_setting_is_saved_and_checked_under_any_spelling(tmp_path):
    flags = "--config", REFERENCE / "config.json", "--set", "rope_theta=100"
    executable = build("llama", tmp_path / "train", *flags)
    saved = json.loads((train(executable, *STEP).saved / "config.json").read_text())
    assert saved["rope_parameters"] == {"rope_type": "default", "rope_theta": 100}
    assert saved["rope_theta"] == 100
    assert "rope_scaling" not in saved

    weights = write_weights(tmp_path / "weights", read_weights(REFERENCE))
    for config, message in (
        (CONFIG, "rope_parameters.rope_theta is 500.0 there and 100.0"),
        (OLDER, " rope_theta is 500.0 there and 100.0"),
        (OLDER | {"rope_theta": 100, "rope_scaling": {"type": "linear"}}, "rope_scaling.type"),
    ):
        write_config(weights, config)
        assert message in run(executable, "--init", weights, *STEP, status=1).stderr


def test_scaling_is_saved_where_each_transformers_reads_it(tmp_path):
    """Version 4 reads `rope_theta` and `rope_scaling`; version 5 the latter, if it is not null."""
    config = write_config(tmp_path, OLDER | {"hidden_act": "swish"})
    executable = build("llama", tmp_path / "train", "--config", config, "--set", "rope_type=llama3")
    folder = train(executable, *STEP).saved
    saved = json.loads((folder / "config.json").read_text())
    assert saved["rope_theta"] == 500
    assert saved["rope_scaling"] == {
        "rope_type": "llama3",
        "factor": 8,
        "low_freq_factor": 1,
        "high_freq_factor": 4,
        "original_max_position_embeddings": 8192,
    }
    assert saved["rope_parameters"] == saved["rope_scaling"] | {"rope_theta": 500}
    write_config(folder, saved | {"hidden_act": "silu"})
    run(executable, "--init", folder, "--steps", 0)


@pytest.mark.parametrize("token", [CONFIG["vocab_size"], -CONFIG["vocab_size"] - 1])
def test_a_padding_token_outside_the_vocabulary_is_refused(token, tmp_path):
    config = write_config(tmp_path, CONFIG | {"pad_token_id": token})
    assert (
        "pad_token must be within" in meshc("check", "llama", "--config", config, status=1).stderr
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rope_theta": 1e4}, '"rope_theta" and "rope_parameters.rope_theta"'),
        (
            {"rope_parameters": {"rope_type": "dynamic"}},
            '"dynamic" (from "rope_parameters.rope_type"',
        ),
        ({"rope_parameters": {"Rope_Theta": 1}}, 'is spelled "rope_theta"'),
        ({"rope_parameters": 500}, "must be an object"),
    ],
)
def test_a_nested_key_is_never_misread(change, message, tmp_path):
    config = write_config(tmp_path, CONFIG | change)
    assert message in meshc("check", "llama", "--config", config, status=1).stderr
