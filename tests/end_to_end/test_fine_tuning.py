"""Frozen parameters, adapters and new heads, against PEFT, transformers and NumPy."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.cases import Case
from support.commands import build, check, meshc, run, write_model
from support.compare import assert_scalars_close, assert_tensors_close
from support.launchers import MPIRUN
from support.paths import FIXTURES
from support.training import read_metrics, read_weights, train, write_tensors, write_weights

from .data import files

LLAMA = Case("families/llama")
ADAPTER = FIXTURES / "families/llama-lora"
EXPECTED = json.loads((ADAPTER / "expected.json").read_text())["runs"][1]
SIZES = "--set", "batch=8,length=16"
LORA = "--lora", 3, "--lora-alpha", 7, "--lora-targets", "q_proj,v_proj,o_proj,down_proj"
RUN = LLAMA.run_flags("adamw")


@pytest.fixture(scope="module")
def adapted(tmp_path_factory):
    flags = *SIZES, *LORA, "--mesh", "batch:2,model:2", "--zero", 3
    return build(LLAMA.folder, tmp_path_factory.mktemp("lora") / "train", *flags)


def merged(weights, adapter, scale, transposed=False):
    weights = dict(weights)
    for name, a in adapter.items():
        if "lora_A" in name:
            term = scale * adapter[name.replace("lora_A", "lora_B")].astype(float) @ a
            own = name.removeprefix("base_model.model.").replace(".lora_A", "")
            weights[own] = weights[own] + (term.T if transposed else term)
    return weights


def test_an_adapter_trains_as_in_peft_and_is_saved_or_merged(adapted, tmp_path):
    launcher = *MPIRUN, "-np", 4
    training = train(adapted, *RUN, "--adapter", ADAPTER, "--merge", launcher=launcher)
    assert_scalars_close(training.losses, EXPECTED["losses"])
    assert_scalars_close(training.norms, EXPECTED["grad_norms"])
    assert_tensors_close(training.gradients, load_file(ADAPTER / "gradients.safetensors"))

    run(adapted, *RUN, "--adapter", ADAPTER, "--save", tmp_path)
    adapter = load_file(tmp_path / "adapter_model.safetensors")
    assert adapter.keys() == training.gradients.keys()
    assert_tensors_close(training.weights, merged(read_weights(LLAMA.folder), adapter, 7 / 3))
    saved, given = (
        json.loads((f / "adapter_config.json").read_text()) for f in (tmp_path, ADAPTER)
    )
    del saved["base_model_name_or_path"]
    assert saved.items() <= given.items()


def test_checkpoints_leave_the_base_out_and_refuse_another(adapted, tmp_path):
    flags = *RUN, "--adapter", ADAPTER, "--checkpoint-dir", tmp_path / "job"
    flags += "--metrics", tmp_path / "metrics.jsonl"
    run(adapted, *flags, "--steps", 2)
    run(adapted, *flags)
    losses = [line["loss"] for line in read_metrics(tmp_path / "metrics.jsonl")]
    assert_scalars_close(losses, EXPECTED["losses"])
    for file in (tmp_path / "job").glob("*/model.safetensors"):
        assert load_file(file).keys() == load_file(ADAPTER / "gradients.safetensors").keys()

    weights = read_weights(LLAMA.folder)
    other = write_weights(tmp_path / "other", {name: 2 * w for name, w in weights.items()})
    refused = run(adapted, *flags, "--init", other, "--steps", 9, "--allow-changes", status=1)
    assert "other frozen weights" in refused.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [({"lora_alpha": 8}, "--lora 3 --lora-alpha 8"), ({"use_dora": True}, "use_dora")],
)
def test_another_kind_of_adapter_is_refused(adapted, change, message, tmp_path):
    shutil.copy(ADAPTER / "adapter_model.safetensors", tmp_path)
    config = json.loads((ADAPTER / "adapter_config.json").read_text())
    (tmp_path / "adapter_config.json").write_text(json.dumps(config | change))
    assert message in run(adapted, *RUN, "--adapter", tmp_path, status=1).stderr


def test_no_slip_replaces_or_hides_trained_weights(adapted, tmp_path):
    adapter = shutil.copytree(ADAPTER, tmp_path / "adapter")
    base = shutil.copytree(LLAMA.folder, tmp_path / "base")
    files_before = {path: path.read_bytes() for path in tmp_path.glob("*/*")}
    exporting = "--init", LLAMA.folder, "--steps", 0, "--save", adapter
    for flags, message in [
        (exporting, "give --checkpoint-dir or --adapter"),
        ((*exporting, "--checkpoint-dir", tmp_path / "typo"), "holds no checkpoint"),
        ((*RUN, "--save", base), "an adapter would be overlooked"),
        ((*RUN, "--init", adapter), "give it as --adapter"),
        (("--data", "synthetic", "--tokenizer", base, "--save", base, "--merge"), "from scratch"),
    ]:
        assert message in run(adapted, *flags, status=1).stderr
    assert {path: path.read_bytes() for path in tmp_path.glob("*/*")} == files_before

    weights = read_weights(base)
    del weights["model.norm.weight"]
    lacking = "--init", write_weights(tmp_path / "lacking", weights), "--init-partial"
    assert "no adapter would hold" in run(adapted, *RUN, *lacking, status=1).stderr


def test_a_classifier_keeps_its_tokenizer_and_the_names_of_its_labels(tmp_path):
    bert, tokenizer = Case("bert").folder, files.tokenizer(tmp_path / "tokenizer")
    flags = "--set", "head=classifier,classes=3", "--lora", 2
    executable = build(bert, tmp_path / "train", *SIZES, *flags)
    rows = [{"text": f"w1{i}", "label": name} for i, name in enumerate(["bad", "good", "so-so"])]
    adapter, job = tmp_path / "adapter", ("--checkpoint-dir", tmp_path / "job")
    start = "--init", bert, "--tokenizer", tokenizer, "--metrics", tmp_path / "metrics.jsonl"
    start += "--eval-data", files.json_lines(tmp_path / "few.jsonl", rows[1:])
    data = files.json_lines(tmp_path / "all.jsonl", rows * 8)
    run(executable, *start, *job, "--data", data, "--steps", 3, "--lr", 0.01, "--save", adapter)
    scores = read_metrics(tmp_path / "metrics.jsonl")[-1]["eval"]
    assert (adapter / "tokenizer.json").read_text() == (tokenizer / "tokenizer.json").read_text()
    for name, trained in {"resumed": job, "adapted": ("--adapter", adapter)}.items():
        run(executable, *start, *trained, "--steps", 0, "--merge", "--save", tmp_path / name)
        assert read_metrics(tmp_path / "metrics.jsonl")[-1]["eval"] == scores
        config = json.loads((tmp_path / name / "config.json").read_text())
        assert config["label2id"] == {"bad": 0, "good": 1, "so-so": 2}


def test_frozen_tensors_keep_every_bit_and_an_adapter_merges_as_it_loads(tmp_path):
    frozen = "--freeze", "*embed*", "--freeze", "model.layers.0.*", "--freeze", "*.mlp.*"
    flags = *SIZES, *frozen, "--precision", "bf16", "--mesh", "batch:2", "--zero", 1
    executable = build(LLAMA.folder, tmp_path / "train", *flags)
    base = shutil.copytree(LLAMA.folder, tmp_path / "base")
    (base / "tokenizer.json").write_text("{}")
    training = train(executable, *RUN, "--init", base)
    before, gradients = read_weights(base), LLAMA.gradients()
    trained = {n for n in before if not any(part in n for part in ("embed", ".0.", "mlp"))}
    assert training.gradients.keys() == trained
    assert {n for n in before if not np.array_equal(training.weights[n], before[n])} == trained
    norm = np.sqrt(sum(np.square(gradients[name]).sum() for name in trained))
    assert training.norms[0] == pytest.approx(norm, rel=0.02)
    assert (training.saved / "tokenizer.json").read_text() == "{}"

    saving = "--steps", 0, "--save", tmp_path / "merged", "--save-precision", "f16"
    run(executable, "--init", base, "--adapter", ADAPTER, *saving)
    expected = merged(before, load_file(ADAPTER / "adapter_model.safetensors"), 7 / 3)
    for name, tensor in read_weights(tmp_path / "merged").items():
        assert tensor.dtype == np.float16
        np.testing.assert_allclose(tensor, expected[name], rtol=2**-10, atol=1e-6)


def test_an_adapter_of_transposed_weights_merges_to_the_same_loss(tmp_path):
    gpt2 = Case("gpt2")
    executable = build(
        gpt2.folder, tmp_path / "train", *SIZES, "--lora", 2, "--lora-targets", "all-linear"
    )
    scoring = "--eval-data", gpt2.batch, "--metrics", tmp_path / "metrics.jsonl"
    losses = []
    for flags in (
        (*gpt2.run_flags("adamw"), "--save", tmp_path / "adapter"),
        (
            "--init",
            gpt2.folder,
            "--adapter",
            tmp_path / "adapter",
            "--steps",
            0,
            "--merge",
            "--save",
            tmp_path / "whole",
        ),
        ("--init", tmp_path / "whole", "--steps", 0),
    ):
        run(executable, *flags, *scoring)
        losses.append(read_metrics(tmp_path / "metrics.jsonl")[-1]["eval"]["loss"])
    assert_scalars_close(losses[1:], [losses[0]] * 2)
    adapter = load_file(tmp_path / "adapter/adapter_model.safetensors")
    expected = merged(read_weights(gpt2.folder), adapter, 4, transposed=True)
    assert_tensors_close(read_weights(tmp_path / "whole"), expected)


def test_frozen_weights_take_two_bytes():
    sizes = "d_ff=14336,heads=8,vocab=128256,length=4096,batch=1"
    flags = "--lora", 16, "--precision", "bf16", "--recompute", "full", "--target", "cuda"
    assert check("llama", "--set", sizes, *flags)["memory"]["peak"] < 22 * 2**30


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--freeze embed", "matches no parameter"),
        ("--freeze *", "nothing to train"),
        ("--lora 2 --lora-targets query", "the model has: q_proj"),
        ("--lora 2 --lora-targets embed_tokens", "only multiplied"),
        ("--lora 2 --lora-targets 0.mlp.up_proj", "only some layers"),
    ],
)
def test_names_that_miss_are_refused(flags, message):
    assert message in meshc("check", LLAMA.folder, *flags.split(), status=1).stderr


@pytest.mark.parametrize("head", ["classifier", "tagger", "span"])
def test_berts_heads_agree_with_transformers(head, tmp_path):
    bert, heads = Case("bert"), FIXTURES / "bert/heads"
    flags = (
        "--set",
        f"head={head}" + (",classes=3" if head != "span" else ""),
        "--mesh",
        "batch:2,model:2",
    )
    executable = build(bert.folder, tmp_path / "train", *SIZES, *flags)
    step = "--data", heads / f"{head}-batch.safetensors", "--steps", 1
    own = load_file(heads / f"{head}.safetensors")
    weights = write_weights(tmp_path / "weights", read_weights(bert.folder) | own)
    training = train(executable, "--init", weights, *step)
    expected = json.loads((heads / "expected.json").read_text())[head]
    assert_scalars_close(
        training.losses + training.norms, [expected["loss"], expected["grad_norm"]]
    )
    assert own.keys() <= training.weights.keys()
    assert "a new head starts" in run(executable, "--init", bert.folder, *step).stderr
    meshc("check", training.saved, "--lora", 2)


def test_label_smoothing_and_z_loss_agree_with_numpy(tmp_path):
    body = """Dim batch = m.dim("batch", 4), classes{"classes", 5};
      Tensor logits = m.input("x", {batch, classes}) + m.parameter("bias", {classes}, zeros());
      m.minimize(regularized_cross_entropy(m, logits, m.labels("y", {batch}, classes), classes));"""
    source = write_model(tmp_path / "smoothed.cc", body)
    source.write_text(source.read_text().replace("meshc.h", "layers.h"))
    x, y = np.random.default_rng(0).normal(size=(4, 5)), np.array([4, -100, 0, 2], np.int32)
    data = write_tensors(tmp_path / "data.safetensors", {"x": x, "y": y})
    flags = "--set", "label_smoothing=0.2,z_loss=0.1", "--mesh", "x:2", "--layout", "classes:x"
    executable = build(source, tmp_path / "train", *flags, "--pad", "classes")
    x, y = x[y >= 0], y[y >= 0]
    z = np.log(np.exp(x).sum(1))
    targets = 0.8 * np.eye(5)[y] + 0.2 / 5
    expected = np.mean(-(targets * (x - z[:, None])).sum(1) + 0.1 * z**2)
    assert_scalars_close(train(executable, "--data", data, "--steps", 1).losses, [expected])
