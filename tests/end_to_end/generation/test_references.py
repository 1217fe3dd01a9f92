"""Decoding gives the tokens that transformers recorded, under every kind of layout."""

import json
import os

import pytest
from support.commands import build, check
from support.cuda import build_emulated, needs_nvcc
from support.generation import GENERATE, generate
from support.launchers import MPIRUN
from support.paths import FIXTURES

FOLDERS = {path.parent.name: path.parent for path in sorted(FIXTURES.rglob("generation.json"))}
BATCH_AND_MODEL = "--mesh batch:2,model:2"
PIPELINE = "--mesh stage:2 --layout layers:stage"


def assert_decodes(name, options, beams, folder, builder=build, launcher=(), rows=None):
    weights = FOLDERS[name]
    recorded = json.loads((weights / "generation.json").read_text())
    sizes = "batch=2,length=16" + (",target_length=12" if "t5" in name else "")
    runs = [run for run in recorded["runs"] if run["beams"] == beams]
    assert runs
    flags = *GENERATE, "--beams", beams, "--set", sizes, *options.split()
    executable = builder(weights, folder / "generate", *flags)
    for run in runs:
        lines = generate(
            executable,
            weights,
            recorded["prompts"][:rows],
            *("--max-new-tokens", recorded["max_new_tokens"], "--stop-id", recorded["stop_id"]),
            *("--length-penalty", run["length_penalty"]),
            *("--repetition-penalty", run["repetition_penalty"]),
            launcher=launcher,
        )
        assert [line["ids"] for line in lines] == run["ids"][:rows]
        assert [line["logprob"] for line in lines] == pytest.approx(run["logprob"][:rows], abs=1e-3)


def matrix():
    """Each model meets each number of beams, and the meshes take turns."""
    for i, name in enumerate(FOLDERS):
        for j, beams in enumerate((1, 3, 4)):
            for k, options in enumerate(("", BATCH_AND_MODEL)):
                if (i + j + k) % 2 == 0 or os.environ.get("MESHC_WHOLE_MATRIX"):
                    yield name, options, beams


@pytest.mark.parametrize(("name", "options", "beams"), list(matrix()))
def test_every_model(name, options, beams, tmp_path):
    assert_decodes(name, options, beams, tmp_path)


@pytest.mark.parametrize(
    ("name", "options", "beams"),
    [
        ("gemma3", PIPELINE, 1),
        ("t5", PIPELINE, 3),
        ("gpt2", "--mesh s:2,m:2 --layout length:s,heads:m,vocab:m", 4),
        ("mistral", "--mesh s:4 --layout length:s", 1),
        ("gemma3", "--mesh s:3 --layout length:s --pad length", 3),
        ("t5", "--mesh s:5 --layout length:s", 1),
        ("t5", "--mesh s:2,t:2 --layout length:s,target_length:t", 1),
        ("t5", "--mesh batch:2 --set batch=3 --pad batch", 1),
        ("gpt2", "--mesh model:3 --pad vocab,heads,d_ff", 3),
        ("mixtral", "--mesh e:2 --layout experts:e", 1),
        ("llama", "--mesh batch:2 --zero 3 --eval-batch 6", 1),
    ],
)
def test_layouts(name, options, beams, tmp_path):
    assert_decodes(name, options, beams, tmp_path)


def test_under_mpirun(tmp_path):
    assert_decodes("llama", BATCH_AND_MODEL, 1, tmp_path, launcher=(*MPIRUN, "-np", 4))


@needs_nvcc
@pytest.mark.parametrize(("name", "beams"), [("mistral", 1), ("t5", 3)])
def test_on_emulated_gpus(name, beams, tmp_path):
    assert_decodes(name, "--mesh model:2", beams, tmp_path, builder=build_emulated, rows=3)


def cache_bytes(name, *flags) -> int:
    return check(FOLDERS[name], *GENERATE, "--set", "batch=4,length=1024", *flags)["memory"][
        "cache"
    ]


def test_the_cache_has_only_the_key_heads_and_is_split_by_the_rules():
    # Two layers have keys and values of two heads of 8, and each position has its token.
    keys_and_values, history = 4 * 1024 * 2 * 2 * 2 * 8 * 4, 4 * 1024 * 4
    assert cache_bytes("llama") == keys_and_values + history
    assert cache_bytes("llama", "--precision", "bf16") == keys_and_values / 2 + history
    assert cache_bytes("llama", "--mesh", "batch:2") == (keys_and_values + history) / 2
    for rule in "heads", "layers", "length":
        flags = "--mesh", "x:2", "--layout", f"{rule}:x"
        assert cache_bytes("llama", *flags) == keys_and_values / 2 + history


def test_a_windowed_layer_keeps_only_its_window():
    assert cache_bytes("mistral") < cache_bytes("llama") / 16


def test_no_logits_are_gathered():
    flags = *GENERATE, "--set", "vocab=4096,batch=2", "--mesh", "x:2", "--layout", "vocab:x"
    for beams in 1, 4:
        collectives = check(FOLDERS["llama"], *flags, "--beams", beams)["collectives"]
        assert 0 < max(collective["elements"] for collective in collectives) < 1024
