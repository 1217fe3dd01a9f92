"""A small GPT-2 learns real text. MESHC_SHAKESPEARE may name a copy of Tiny Shakespeare."""

import os
from pathlib import Path

import numpy as np
import pytest
from support.paths import ROOT
from support.training import train

USUAL_PLACE = ROOT.parent / "shared/data/text/tinyshakespeare.txt"
TEXT = Path(os.environ.get("MESHC_SHAKESPEARE", USUAL_PLACE))
MODEL = "--set", "layers=2,d_model=128,heads=4,vocab=256,length=64,batch=16"
MESH = "--mesh", "batch:2,model:2"
RECIPE = "--data", TEXT, "--lr", 2e-3, "--weight-decay", 0, "--clip-norm", 1

pytestmark = pytest.mark.skipif(
    not TEXT.exists(), reason="Tiny Shakespeare is absent; set MESHC_SHAKESPEARE to its path"
)


def test_loss_falls_as_far_as_pytorchs(gpt2):
    losses = train(gpt2(*MODEL, *MESH), *RECIPE, "--steps", 300).losses
    # PyTorch reaches 2.33. Far below that, the model would be seeing its labels.
    assert 2 < np.mean(losses[-20:]) < 2.45


# At the recipe's rate, AdamW magnifies rounding from about step 10: one device then differs from
# itself by 1e-4 if initial weights change in their last bit. A lower rate stays stable for longer.
@pytest.mark.parametrize(("rate", "steps"), [(2e-3, 10), (3e-4, 20)])
def test_mesh_follows_one_device_with_dropout(gpt2, rate, steps):
    flags = *RECIPE, "--lr", rate, "--steps", steps
    single, sharded = (train(gpt2(*MODEL, *mesh), *flags) for mesh in ((), MESH))
    np.testing.assert_allclose(sharded.losses, single.losses, rtol=0, atol=1e-5)
