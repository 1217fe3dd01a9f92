"""Tensor-parallel GPT-2 communicates as little as Megatron-LM's hand-written layers."""

import pytest
from support.commands import check

BATCH, LENGTH, WIDTH = 6, 16, 32


@pytest.mark.parametrize("layers", [2, 5])
def test_four_all_reduces_of_activations_in_a_layer(layers):
    sizes = f"layers={layers},batch={BATCH},length={LENGTH},d_model={WIDTH},heads=4,vocab=100"
    report = check("gpt2", "--set", f"{sizes},dropout=0.1", "--mesh", "model:2")
    # The cross-entropy needs a few numbers for each token.
    large = [call for call in report["collectives"] if call["elements"] > BATCH * LENGTH]
    # Beside the layers, there is one for the embedding and one for the head's gradient.
    assert [(call["kind"], call["elements"], call["count"]) for call in large] == [
        ("all_reduce", BATCH * LENGTH * WIDTH, 4 * layers + 2)
    ]
