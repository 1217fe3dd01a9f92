"""Published weights give transformers' loss, fine-tune on two devices, and load back.

This downloads 1.6 GB. Run it with MESHC_PUBLISHED=1, where torch and transformers are installed.
"""

import os

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.commands import build, run
from support.paths import ROOT
from support.training import train, write_tensors

if not os.environ.get("MESHC_PUBLISHED"):
    pytest.skip("set MESHC_PUBLISHED=1 to download the published models", allow_module_level=True)

import huggingface_hub
import torch
import transformers

ROWS, LENGTH = 2, 48
POSITIONS = np.tile(np.arange(LENGTH), (ROWS, 1))
VISIBLE = np.less(POSITIONS, [[LENGTH], [LENGTH - 6]])


def for_gpt2(ids, _):
    return {"input_ids": ids, "labels": ids}


def for_bert(ids, tokenizer):
    masked = POSITIONS % 9 == 4
    return {
        "input_ids": np.where(masked, tokenizer.mask_token_id, ids) * VISIBLE,
        "token_type_ids": (POSITIONS >= LENGTH // 2).astype(int),
        "attention_mask": VISIBLE.astype(int),
        "labels": np.where(masked & VISIBLE, ids, -100),
        "next_sentence_label": np.array([0, 1]),
    }


def for_t5(ids, _):
    return {
        "input_ids": ids * VISIBLE,
        "attention_mask": VISIBLE.astype(int),
        "labels": np.where(VISIBLE, ids, -100)[:, LENGTH // 2 :],
    }


@pytest.mark.parametrize(
    ("model", "name", "loader", "prepare"),
    [
        ("gpt2", "openai-community/gpt2", "GPT2LMHeadModel", for_gpt2),
        ("bert", "google-bert/bert-base-uncased", "BertForPreTraining", for_bert),
        ("t5", "google-t5/t5-small", "T5ForConditionalGeneration", for_t5),
        ("t5", "google/flan-t5-small", "T5ForConditionalGeneration", for_t5),
    ],
)
def test_agrees_with_transformers(model, name, loader, prepare, tmp_path):
    patterns = ["model.safetensors", "config.json", "tokenizer*.json", "vocab.*", "merges.txt"]
    folder = huggingface_hub.snapshot_download(name, allow_patterns=patterns)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = tokenizer((ROOT / "README.md").read_text()[:800])["input_ids"][: ROWS * LENGTH]
    batch = prepare(np.reshape(ids, (ROWS, LENGTH)), tokenizer)

    def loss_in_transformers(weights):
        network = getattr(transformers, loader).from_pretrained(weights).eval()
        with torch.no_grad():
            return network(**{key: torch.tensor(rows) for key, rows in batch.items()}).loss.item()

    sizes = f"batch={ROWS},length={LENGTH},dropout=0"
    sizes += f",target_length={LENGTH // 2}" if model == "t5" else ""
    flags = "--config", f"{folder}/config.json", "--set", sizes, "--optimizer", "sgd"
    executable = build(model, tmp_path / "train", *flags, "--mesh", "model:2", "--pad", "vocab")
    data = "--data", write_tensors(tmp_path / "data.safetensors", batch), "--lr", 0.01
    tuned = train(executable, *data, "--init", folder, "--steps", 2)
    resumed = train(executable, *data, "--init", tuned.saved, "--steps", 1)

    losses = [tuned.losses[0], resumed.losses[0]]
    expected = [loss_in_transformers(folder), loss_in_transformers(tuned.saved)]
    print(name, losses, expected)
    assert losses == pytest.approx(expected, abs=1e-4)
    assert losses[1] < losses[0]


@pytest.mark.parametrize(
    "mesh", ["", "--mesh y:2,x:2 --layout height:y,width:x --pad height,width"]
)
def test_resnet_50_gives_transformers_logits(mesh, tmp_path):
    patterns = ["model.safetensors", "config.json"]
    folder = huggingface_hub.snapshot_download("microsoft/resnet-50", allow_patterns=patterns)
    pixels = np.random.default_rng(0).standard_normal((ROWS, 3, 224, 224), np.float32)
    data = write_tensors(tmp_path / "data.safetensors", {"pixel_values": pixels, "labels": [1, 2]})
    flags = "--set", f"batch={ROWS}", "--optimizer", "sgd", *mesh.split()
    executable = build(folder, tmp_path / "train", *flags)
    tuned = train(executable, "--data", data, "--init", folder, "--steps", 1, "--lr", 0.001)
    for weights in folder, tuned.saved:
        results = tmp_path / "logits.safetensors"
        run(executable, "--init", weights, "--steps", 0, "--eval-data", data, "--predict", results)
        network = transformers.ResNetForImageClassification.from_pretrained(weights).eval()
        expected = network(torch.tensor(pixels)).logits.detach().numpy()
        error = np.abs(load_file(results)["logits"] - expected).max()
        print(weights, error)
        assert error < 1e-4
        results.unlink()
