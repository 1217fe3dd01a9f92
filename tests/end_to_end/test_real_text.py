"""A small GPT-2 learns real text: the manual, and Tiny Shakespeare where there is a copy.

MESHC_SHAKESPEARE may name one.
"""

import gzip
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.commands import run
from support.paths import FIXTURES, ROOT
from support.training import read_metrics, train

USUAL_PLACE = ROOT.parent / "shared/data/text/tinyshakespeare.txt"
SHAKESPEARE = Path(os.environ.get("MESHC_SHAKESPEARE", USUAL_PLACE))
MODEL = "--set", "layers=2,d_model=128,heads=4,vocab=256,length=64,batch=16"
MESH = "--mesh", "batch:2,model:2"
RECIPE = "--lr", 2e-3, "--weight-decay", 0, "--clip-norm", 1


@pytest.fixture
def manual(tmp_path):
    text = gzip.decompress((FIXTURES / "manual.txt.gz").read_bytes())
    (tmp_path / "manual.txt").write_bytes(text)
    return tmp_path / "manual.txt"


def final_loss(gpt2, text: Path) -> float:
    return np.mean(train(gpt2(*MODEL, *MESH), "--data", text, *RECIPE, "--steps", 300).losses[-20:])


def entropy(symbols: np.ndarray) -> float:
    shares = np.unique(symbols, return_counts=True)[1] / len(symbols)
    return -shares @ np.log(shares)


def test_loss_falls_as_far_as_the_previous_byte_allows(gpt2, manual):
    text = np.fromfile(manual, np.uint8).astype(int)
    # The least loss of any model that sees only the byte before.
    bigrams = entropy(256 * text[:-1] + text[1:]) - entropy(text[:-1])
    loss = final_loss(gpt2, manual)
    # Far below that, the model would be seeing its labels.
    assert bigrams - 0.5 < loss < bigrams + 0.1


@pytest.mark.skipif(not SHAKESPEARE.exists(), reason="MESHC_SHAKESPEARE names no file")
def test_loss_on_shakespeare_falls_as_far_as_pytorchs(gpt2):
    # PyTorch reaches 2.33.
    assert 2 < final_loss(gpt2, SHAKESPEARE) < 2.45


# At this rate AdamW magnifies rounding: within 20 steps, one device differs from itself by 1e-4 if
# initial weights change in their last bit. So the mesh starts again from one device's state every
# few steps, which lets every step be compared tightly.
def test_mesh_follows_one_device_with_dropout(gpt2, manual, tmp_path):
    steps, stride = 30, 5

    def losses(mesh, folder: Path, last: int) -> list[float]:
        flags = "--checkpoint-dir", folder, "--checkpoint-every", stride, "--checkpoint-keep", steps
        metrics = folder.with_suffix(".jsonl")
        run(
            gpt2(*MODEL, *mesh),
            "--data",
            manual,
            *RECIPE,
            *flags,
            "--steps",
            last,
            "--metrics",
            metrics,
        )
        return [line["loss"] for line in read_metrics(metrics)]

    single = losses((), tmp_path / "single", steps)
    sharded = losses(MESH, tmp_path / "from-0", stride)
    for first in range(stride, steps, stride):
        name, folder = f"step-{first:08}", tmp_path / f"from-{first}"
        shutil.copytree(tmp_path / "single" / name, folder / name)
        sharded += losses(MESH, folder, first + stride)
    np.testing.assert_allclose(sharded, single, rtol=0, atol=1e-5)
