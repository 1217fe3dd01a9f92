"""The built-in ResNet trains and evaluates as transformers' does, however its images are split."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.cases import Case, widened
from support.commands import build, check, run
from support.compare import assert_report_describes_run, assert_tensors_close
from support.cuda import build_emulated, needs_nvcc
from support.evaluation import evaluate
from support.reports import apply_fixes, fixes, refusal
from support.training import train, write_tensors

LOSS_TOLERANCE, GRADIENT_TOLERANCE = 5e-5, 2e-4
SIZES = "--set", "batch=8,height=32,width=32"
CASES = "resnet", "resnet-bottleneck"
BATCH = "--mesh batch:2"
SPACE = "--mesh y:2,x:2 --layout height:y,width:x"
MATRIX = [(name, flags) for name in CASES for flags in ("", BATCH, SPACE)]


def assert_matches(executable, case):
    training = train(executable, *case.run_flags("sgd"))
    expected = json.loads((case.folder / "expected.json").read_text())
    assert_tensors_close(training.gradients, case.gradients(), GRADIENT_TOLERANCE)
    assert training.losses == pytest.approx(case.runs["sgd"]["losses"], rel=LOSS_TOLERANCE)
    assert training.norms == pytest.approx(case.runs["sgd"]["grad_norms"], rel=GRADIENT_TOLERANCE)
    loss = evaluate(executable, training.saved, case.batch)["loss"]
    assert loss == pytest.approx(expected["eval_loss_after_sgd"], rel=LOSS_TOLERANCE)
    return training


@pytest.mark.parametrize(
    ("name", "flags"),
    widened(
        [
            ("resnet", ""),
            ("resnet", SPACE),
            ("resnet-bottleneck", f"{BATCH} --zero 3"),
            ("resnet-bottleneck", "--mesh y:3,c:2 --layout height:y,channels:c --pad height"),
        ],
        MATRIX,
    ),
)
def test_matches_transformers(name, flags, tmp_path):
    case, flags = Case(name), (*SIZES, "--optimizer", "sgd", *flags.split())
    training = assert_matches(build(case.folder, tmp_path / "train", *flags), case)
    assert_report_describes_run(check(case.folder, *flags), training)


@needs_nvcc
@pytest.mark.parametrize(("name", "flags"), widened([("resnet-bottleneck", SPACE)], MATRIX))
def test_on_emulated_gpus(name, flags, tmp_path):
    case, flags = Case(name), (*SIZES, "--optimizer", "sgd", *flags.split())
    assert_matches(build_emulated(case.folder, tmp_path / "train", *flags), case)


def test_bytes_are_normalized_as_for_imagenet_and_never_mistaken(tmp_path):
    folder = Case("resnet").folder
    pixels = np.random.default_rng(0).integers(256, size=(3, 3, 32, 32), dtype=np.uint8)
    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    logits, files = [], {}
    for kind, rows in ("bytes", pixels), ("normalized", (pixels / 255 - mean) / deviation):
        flags = "--for", "predict", *SIZES, "--set", f"pixels={kind}"
        files[kind] = write_tensors(tmp_path / f"{kind}.safetensors", {"pixel_values": rows})
        results = tmp_path / f"{kind}-logits.safetensors"
        executable = build(folder, tmp_path / kind, *flags)
        run(executable, "--init", folder, "--data", files[kind], "--predict", results)
        logits.append({"logits": load_file(results)["logits"]})
    assert_tensors_close(*logits)
    for built, given in ("bytes", "normalized"), ("normalized", "bytes"):
        flags = "--init", folder, "--data", files[given], "--predict", tmp_path / "wrong.jsonl"
        assert f"--set pixels={given}" in run(tmp_path / built, *flags, status=1).stderr


def test_other_classes_get_a_new_head_and_the_saved_folder_keeps_its_pixels(tmp_path):
    folder = Case("resnet").folder
    pixels = np.random.default_rng(0).integers(256, size=(8, 3, 32, 32), dtype=np.uint8)
    data = write_tensors(
        tmp_path / "d.safetensors", {"pixel_values": pixels, "labels": np.arange(8) % 3}
    )
    executable = build(folder, tmp_path / "train", *SIZES, "--set", "classes=3,pixels=bytes")
    flags = "--init", folder, "--data", data, "--steps", 1
    assert "--init-partial" in run(executable, *flags, status=1).stderr
    tuned = train(executable, *flags, "--init-partial", "--lr", 0)
    stem = "resnet.embedder.embedder.convolution.weight"
    assert np.array_equal(tuned.weights[stem], load_file(folder / "model.safetensors")[stem])
    assert len(tuned.weights["classifier.1.weight"]) == 3
    again = build(tuned.saved, tmp_path / "again", *SIZES)
    assert evaluate(again, tuned.saved, data) == evaluate(executable, tuned.saved, data)


def test_the_published_sizes():
    assert check("resnet")["parameters"] == 25_557_032
    small = "block=basic,depths=2x2x2x2,widths=64x128x256x512"
    assert check("resnet", "--set", small)["parameters"] == 11_689_512


def test_a_side_that_shrinks_to_an_odd_size_can_be_padded():
    command = "resnet", "--set", "depths=1x1x1x1", "--mesh", "model:2"
    assert "--pad height" in fixes(refusal("not-divisible", *command))
    assert all(report["ok"] for report in apply_fixes(check(*command, status=1), *command))


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [
        ("depths=2x2", "equally many stages"),
        ("depths=2x0x2x2", "which --set writes as 3x4x6"),
        ("depths=2x2x2x2000", "over 1024 blocks"),
        ("colors=1,pixels=bytes", "red, green and blue"),
    ],
)
def test_unsound_sizes_are_refused(sizes, cause):
    assert cause in refusal("model-error", "resnet", "--set", sizes)["message"]
