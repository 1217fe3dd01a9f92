"""The example model communicates no more than it does under Mesh TensorFlow."""

import json

import pytest
from support.commands import build, check
from support.compare import assert_report_describes_run, assert_same_training
from support.paths import MESH_TENSORFLOW, TWO_LAYER
from support.training import Training, train

LAYOUTS = json.loads((MESH_TENSORFLOW / "collectives.json").read_text())["two_layer"]["layouts"]
# The recording has no optimizer, and so no gradient norm.
SCALARS = 4


def train_example(folder, *flags) -> Training:
    return train(build(TWO_LAYER, folder / "train", *flags), "--data", "synthetic", "--steps", 3)


@pytest.fixture(scope="module")
def one_device(tmp_path_factory):
    return train_example(tmp_path_factory.mktemp("two_layer"), "--mesh", "")


@pytest.mark.parametrize("recorded", LAYOUTS, ids=lambda recorded: recorded["name"])
def test_communicates_no_more_than_mesh_tensorflow(recorded, one_device, tmp_path):
    flags = "--mesh", recorded["mesh"], "--layout", recorded["layout"]
    training = train_example(tmp_path, *flags)
    assert_same_training(training, one_device)
    assert_report_describes_run(check(TWO_LAYER, *flags), training)
    sent = sum(call["elements"] * call["count"] for call in training.stats["collectives"])
    assert sent <= recorded["total_elements_per_device"] + SCALARS
    assert bool(sent) == bool(recorded["collectives"])


def test_own_mesh_and_layout_apply_without_flags():
    spelled_out = check(TWO_LAYER, "--mesh", "rows:2,cols:2", "--layout", "batch:rows,hidden:cols")
    assert check(TWO_LAYER) == spelled_out
