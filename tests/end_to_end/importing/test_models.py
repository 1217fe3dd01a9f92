"""Imported models give PyTorch's loss and gradients, at other batches and on other meshes too."""

import re

import numpy as np
import pytest
from safetensors.numpy import load, load_file
from support.cases import widened
from support.commands import build, check, meshc, run
from support.compare import assert_tensors_close, count_collectives
from support.generation import GENERATE, generate
from support.reports import notes, refusal
from support.training import read_weights, train, write_tensors

from .archives import Imported, entries_of, exported

ARCHITECTURES = (
    "gpt2",
    "llama",
    "qwen3",
    "gemma3",
    "mixtral",
    "bert",
    "t5",
    "vit",
    "resnet",
    "encoder",
)
AUTO = "--devices 4 --layout auto --hardware cpu"
BUILT_INS = {
    "gpt2": "layers=2,d_model=8,heads=4,vocab=12,positions=16",
    "llama": "layers=2,d_model=8,d_ff=12,d_kv=8,query_heads=4,heads=2,vocab=12",
}


@pytest.mark.parametrize(
    ("name", "flags"),
    widened(
        [
            *((name, "--mesh batch:2,model:2") for name in ARCHITECTURES if name != "llama"),
            *(
                (name, "")
                for name in ("elementwise", "movement", "reductions", "rare", "nano", "recurrent")
            ),
            ("llama", AUTO),
            ("llama", "--mesh stage:2,x:2 --layout layers:stage,length:x --microbatches 2"),
        ],
        [(name, flags) for name in ARCHITECTURES for flags in ("", AUTO)],
    ),
)
def test_matches_pytorch(name, flags, tmp_path):
    model = Imported(name, tmp_path)
    model.assert_matches(build(model.source, tmp_path / "train", *model.flags, *flags.split()))


@pytest.mark.parametrize("name", ["one-example", "nano"])
def test_a_batch_of_copies_has_the_same_loss(name, tmp_path):
    model = Imported(name, tmp_path)
    rows = {key: np.concatenate([value] * 6) for key, value in load_file(model.batch).items()}
    flags = "--set", f"batch={len(next(iter(rows.values())))}", "--mesh", "batch:3"
    executable = build(model.source, tmp_path / "train", *model.flags, *flags)
    model.assert_matches(executable, write_tensors(tmp_path / "rows.safetensors", rows))


def test_buffers_follow_training_and_frozen_parameters_do_not(tmp_path):
    model = Imported("vision", tmp_path)
    executable = build(model.source, tmp_path / "train", *model.flags, "--mesh", "batch:2")
    before, after = read_weights(model.folder), model.assert_matches(executable).weights
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    state = {
        "average",
        *(f"body.1.{x}" for x in ("running_mean", "running_var", "num_batches_tracked")),
    }
    assert changed - load_file(model.gradients).keys() == state
    assert {"body.3.weight", "body.6.running_mean"} <= after.keys() - changed
    assert "give --init" in run(executable, "--data", model.batch, "--steps", 1, status=1).stderr


@pytest.mark.parametrize("name", BUILT_INS)
@pytest.mark.parametrize(
    "flags",
    [
        "--mesh batch:2,model:2",
        "--mesh x:2,y:2 --layout length:x,heads:y,d_ff:y --zero 3",
        "--mesh x:2,y:2 --layout layers:x,batch:y --microbatches 2 --recompute full",
    ],
)
def test_has_the_built_ins_collectives(name, flags):
    own = check(name, "--set", f"{BUILT_INS[name]},batch=4,length=8", *flags.split())
    imported = check(exported(name), *flags.split())
    assert imported["parameters"] == own["parameters"]
    assert count_collectives(imported) == count_collectives(own)


def test_llama_generates_as_the_built_in_does(tmp_path):
    model, results = Imported("llama", tmp_path), []
    for source, sizes in (model.source, "length=24"), ("llama", BUILT_INS["llama"] + ",length=24"):
        executable = build(source, tmp_path / "generate", *GENERATE, "--set", sizes)
        results.append(generate(executable, model.folder, [[3, 1, 4], [5]], "--max-new-tokens", 16))
    assert [row["ids"] for row in results[0]] == [row["ids"] for row in results[1]]
    assert_tensors_close(
        *({"logprob": np.array([row["logprob"] for row in rows])} for rows in results)
    )


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        (
            "gpt2",
            ["gelu_tanh(", "{qkv, heads, d_kv}", ".causal = true, .dropout = rate", "m.tied_name("],
        ),
        ("qwen3", ["{heads, group, d_kv}", ".causal = true, .mask = ", "rotate("]),
        ("mixtral", ["contract_routed(", "{experts}", "{d_ff}"]),
        ("gemma3", [".window = ", "m.layer_index()"]),
        ("t5", [".mask = ", ".causal = true, .bias = ", "encoder.block.{}", "decoder.block.{}"]),
        ("encoder", ["{qkv, heads, d_kv}", ".mask = ", "{d_ff}"]),
        ("nano", ["qkvs.{}", "outs.{}", "{.causal = true}", "m.generate("]),
    ],
)
def test_structure_is_recovered(name, parts, tmp_path):
    lines = Imported(name, tmp_path).source.read_text().splitlines()
    text = " ".join(" ".join(lines).split())
    assert [
        part for part in [*parts, "m.stack(", "attention(", "cross_entropy("] if part not in text
    ] == []
    assert "softmax" not in text or name == "mixtral"
    assert "reshape" not in text
    assert len(lines) < 200
    assert max(map(len, lines)) <= 100


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [
        ("baked", "batch=8", "batch must stay 4, since a constant at programs.py:"),
        ("vit", "height=16", "height must stay 8"),
        ("gpt2", "length=17", "too few positions"),
    ],
)
def test_a_size_that_is_baked_in_cannot_change(name, size, cause):
    assert cause in refusal("model-error", exported(name), "--set", size)["message"]


def test_an_error_shows_the_python_line(tmp_path):
    source = Imported("llama", tmp_path).source
    found = check(source, "--mesh", "x:5", "--layout", "d_ff:x", status=1)["diagnostics"][0]
    assert "mlp.gate_proj" in found["excerpt"]
    assert "imported from modeling_llama.py:164" in notes(found)


def test_a_manifest_checks_a_program_without_weights(tmp_path):
    manifest = tmp_path / "layouts.toml"
    entry = f'[[check]]\nmodel = "{exported("weightless")}"\nset = {{ batch = 512, length = 64 }}\n'
    manifest.write_text(f'{entry}mesh = "batch:64,model:2"\n{entry}mesh = "model:4"\n')
    fits, fails = check(manifest, status=1)["checks"]
    assert fits["ok"]
    assert fits["parameters"] == check(exported("llama"))["parameters"]
    assert fails["diagnostics"][0]["file"] == str(manifest)
    assert "in the model, at modeling_llama.py:" in notes(fails["diagnostics"][0])


def test_sizes_stay_wherever_a_number_may_come_from_them(tmp_path):
    source = Imported("sized", tmp_path).source.read_text()
    inputs = dict(re.findall(r'm.input\("(\w+)", {batch, (\w+)}', source))
    fixed = re.findall(r"require\((\w+).size ==", source)
    assert [name for name, dim in inputs.items() if dim not in fixed] == ["free"]
    assert len(fixed) == 6
    # Stochastic depth is dropout, and so is off in evaluation.
    assert "dropout(constant(1, {batch})" in source
    assert "random" not in source


def test_common_habits_match_and_evaluation_writes_no_buffer(tmp_path):
    said = meshc("import", exported("habits"), "-o", tmp_path).stdout
    assert "matches PyTorch" in said
    assert "tokens.movedim(1, 0)" in said
    batch = load(entries_of("habits")["meshc/batch.safetensors"])
    data = write_tensors(tmp_path / "data.safetensors", batch | {"tokens": batch["tokens"].T})
    executable = build(tmp_path / "model.cc", tmp_path / "train", "--set", "dropout=0")
    flags = "--init", tmp_path, "--no-shuffle"
    center = train(executable, *flags, "--data", data, "--steps", 1).weights["center"]
    run(
        executable,
        *flags,
        "--steps",
        0,
        "--eval-data",
        data,
        "--predict",
        tmp_path / "p.safetensors",
    )
    logits = load_file(tmp_path / "p.safetensors")["row_"]
    assert_tensors_close({"center": logits.mean(0) / 2}, {"center": center})
    write_tensors(data, batch | {"labels": np.array([0, 1, 254, 2])})
    assert "or from 255 to 255" in run(executable, *flags, "--data", data, status=1).stderr
