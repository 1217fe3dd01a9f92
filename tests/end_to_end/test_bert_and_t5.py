"""BERT and T5 train as PyTorch does, with every optimizer and on every mesh."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.cases import Case, widened
from support.commands import build, check, meshc, run
from support.compare import assert_report_describes_run, assert_same_training
from support.cuda import build_emulated, needs_nvcc
from support.reference import MESHES
from support.reports import fixes
from support.training import train, write_tensors, write_weights

from .data import files

SAMPLE = [
    ("bert", "sgd", "batch"),
    ("bert", "adamw", "one-device"),
    ("bert", "lamb", "batch-and-model"),
    ("bert", "lamb", "sequence"),
    ("t5", "adamw", "model"),
    ("t5", "adafactor", "width-and-keys"),
    ("t5-gated", "sgd", "residual"),
    ("t5-gated", "adafactor", "batch-and-model"),
]
MATRIX = [
    (name, optimizer, mesh)
    for name in ("bert", "t5", "t5-gated")
    for optimizer in Case(name).runs
    for mesh in ("one-device", "batch", "model", "batch-and-model")
]


@pytest.mark.parametrize(("name", "optimizer", "mesh"), widened(SAMPLE, MATRIX))
def test_matches_reference_and_its_own_report(name, optimizer, mesh, tmp_path):
    case = Case(name)
    flags = *case.flags, "--optimizer", optimizer, *MESHES[mesh]
    training = case.train_and_compare(build(case.model, tmp_path / "train", *flags), optimizer)
    assert_report_describes_run(check(case.model, *flags), training)
    # transformers tells 1 from 1.0.
    given, saved = (
        json.loads((folder / "config.json").read_text()) for folder in (case.folder, training.saved)
    )
    del given["dtype"]
    assert {key: repr(saved[key]) for key in given} == {k: repr(v) for k, v in given.items()}


@needs_nvcc
@pytest.mark.parametrize(("name", "optimizer"), [("bert", "lamb"), ("t5-gated", "adafactor")])
def test_emulated_gpus_match_reference(name, optimizer, tmp_path):
    case = Case(name)
    flags = *case.flags, "--optimizer", optimizer, *MESHES["batch-and-model"]
    case.train_and_compare(build_emulated(case.model, tmp_path / "train", *flags), optimizer)


@pytest.mark.parametrize(("model", "optimizer"), [("bert", "lamb"), ("t5", "adafactor")])
def test_padding_reaches_no_statistic(model, optimizer, tmp_path):
    sizes = "layers=2,d_model=12,heads=3,d_kv=4,d_ff=9,vocab=31,length=8,batch=2"
    flags = "--set", sizes + (",target_length=4" if model == "t5" else ""), "--optimizer", optimizer
    padded = "--mesh", "model:2", "--pad", "vocab,heads,d_ff"
    steps = "--data", "synthetic", "--steps", 3, "--lr", 0.01
    split, whole = (
        train(build(model, tmp_path / str(len(more)), *flags, *more), *steps)
        for more in (padded, ())
    )
    assert_same_training(split, whole)


def test_a_row_with_too_many_labels_is_refused(tmp_path):
    case = Case("bert")
    batch = load_file(case.batch)
    batch["labels"][17] = np.where(np.arange(16) < 6, 3, -100)
    data = write_tensors(tmp_path / "data.safetensors", batch)
    result = run(build("bert", tmp_path / "train", *case.flags), "--data", data, status=1)
    assert "6 labels in row 17, over max_predictions=5" in result.stderr


def test_a_tied_t5_refuses_a_head_of_its_own_and_says_how_to_load_it(tmp_path):
    case = Case("t5")
    weights = load_file(case.folder / "model.safetensors")
    config = json.loads((case.folder / "config.json").read_text())
    folder = write_weights(tmp_path / "t5", weights | {"lm_head.weight": -weights["shared.weight"]})
    (folder / "config.json").write_text(json.dumps(config))
    flags = "--init", folder, "--data", "synthetic", "--steps", 1
    refusal = run(build("t5", tmp_path / "tied", *case.flags), *flags, status=1).stderr
    assert "'lm_head.weight' differs from 'shared.weight'" in refusal
    assert '"tie_word_embeddings": false' in refusal

    (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": False}))
    untied = build("t5", tmp_path / "untied", *case.flags, "--config", folder / "config.json")
    head = train(untied, *flags, "--lr", 0).weights["lm_head.weight"]
    assert np.array_equal(head, -weights["shared.weight"])


@pytest.mark.parametrize(("model", "parameters"), [("bert", 110_106_428), ("t5", 60_506_624)])
def test_defaults_are_the_published_sizes(model, parameters):
    assert check(model)["parameters"] == parameters


@pytest.mark.parametrize("flags", ["--mesh batch:2,model:2", "--mesh x:2 --layout length:x"])
def test_packed_pairs_give_the_results_of_padded_ones(flags, tmp_path):
    bert, rng = Case("bert").folder, np.random.default_rng(0)
    rows = []
    for length in 9, 5, 3, 12, 7, 9, 4, 4:
        ids = rng.integers(1, 30, length).tolist()
        labels = [ids[i] if i % 3 == 1 else -100 for i in range(length)]
        types = [2 * i // length for i in range(length)]
        rows.append(
            {
                "input_ids": ids,
                "token_type_ids": types,
                "labels": labels,
                "next_sentence_label": length % 2,
            }
        )
    step = "--init", bert, "--no-shuffle", "--steps", 1
    data = "--data", files.json_lines(tmp_path / "rows.jsonl", rows)
    sizes = "--set", "length=16,max_predictions=8,dropout=0"
    padded = train(build(bert, tmp_path / "padded", *sizes, "--set", "batch=8"), *step, *data)
    packed = build(bert, tmp_path / "packed", *sizes, "--set", "batch=4", "--pack", *flags.split())
    assert_same_training(train(packed, *step, *data), padded)

    for row in rows:
        row["position_ids"] = list(range(len(row["labels"])))
        row["next_sentence_label"] = [row["next_sentence_label"]]
    joined = [
        {key: a[key] + b[key] for key in a} for a, b in zip(rows[::2], rows[1::2], strict=True)
    ]
    data = "--data", files.json_lines(tmp_path / "joined.jsonl", joined)
    assert_same_training(train(packed, *step, *data), padded)


def test_packed_pairs_keep_within_the_predictions_and_draw_their_own_masks(tmp_path):
    sizes = "layers=1,d_model=8,heads=1,vocab=1000,length=32,batch=2,max_predictions=3"
    packed = build("bert", tmp_path / "train", "--set", sizes, "--pack")
    rows = [{"input_ids": list(range(20, 28)), "next_sentence_label": 1}] * 12
    flags = (
        "--data",
        files.json_lines(tmp_path / "rows.jsonl", rows),
        "--tokenizer",
        files.tokenizer(tmp_path / "tokenizer"),
    )
    made = files.examples(packed, 6, *flags)
    for row in made:
        assert 1 < sum(label >= 0 for label in row["labels"]) <= 3
        starts = [
            place == 0 and seen == 1
            for place, seen in zip(row["position_ids"], row["attention_mask"], strict=True)
        ]
        assert [label == 1 for label in row["next_sentence_label"]] == starts
    assert len({label for row in made for label in row["labels"]}) > 3

    bare = files.json_lines(tmp_path / "bare.jsonl", [{"input_ids": [20, 21]}])
    assert "without --pack" in run(packed, "--data", bare, status=1).stderr


def test_a_small_t5_batch_gets_mesh_tensorflows_line_and_its_answer():
    flags = "--set", "batch=4,length=128", "--devices", 8, "--model-parallelism", 1
    [diagnostic] = check("t5", *flags, status=1)["diagnostics"]
    assert diagnostic["message"] == (
        "Tensor dimension size not divisible by mesh dimension size: "
        "tensor_shape=Shape[outer_batch=1, batch=4, length=128] "
        "tensor_layout=TensorLayout(None, 0, None)"
    )
    offered = fixes(diagnostic)
    assert {"--set batch=8", "--model-parallelism 2", "--model-parallelism 4"} <= set(offered)


@pytest.mark.parametrize(
    ("model", "config", "named"),
    [
        (
            "bert",
            {"hidden_size": 32, "position_embedding_type": "relative_key"},
            "position_embedding_type",
        ),
        (
            "bert",
            {"vocab_size": 32, "position_signal": "relative_attention_bias"},
            "position_signal",
        ),
        ("t5", {"d_model": 32, "is_gated_act": True}, "is_gated_act"),
        ("t5", {"d_model": 32, "tie_word_embeddings": "no"}, "tie_word_embeddings"),
        ("t5", {"vocab_size": 32, "hidden_size": 32}, "hidden_size"),
    ],
)
def test_other_mathematics_is_refused_by_name(model, config, named, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert named in meshc("check", model, "--config", tmp_path / "config.json", status=1).stderr
