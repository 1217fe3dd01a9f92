"""A mixture of experts computes what plain loops do, and the same on every mesh."""

import json
import math
from collections import Counter
from functools import partial

import numpy as np
import pytest
from support.commands import build, check, meshc, run
from support.compare import (
    assert_report_describes_run,
    assert_same_training,
    assert_scalars_close,
    assert_tensors_close,
)
from support.training import train, write_tensors, write_weights

from end_to_end.mathematics import gelu_tanh, layer_norm

LAYER = """
#include <meshc/layers.h>
using namespace meshc;
MESHC_MODEL(layer, Model& m) {
  Dim batch{"batch", 4}, length{"length", 7}, width{"width", 3}, inner{"inner", 2};
  Dim experts{"experts", 4};
  Tensor x = m.parameter("x", {batch, length, width}, zeros());
  auto [y, imbalance] = mixture_of_experts(
      m, "router", x, length, width, experts, routing_settings(m), zeros(), [&](Tensor routed) {
        Tensor h = tanh(expert_linear(m, "up", routed, experts, width, inner, zeros()));
        return expert_linear(m, "down", h, experts, inner, width, zeros());
      });
  m.minimize(sum(y * m.input("pull", {batch, length, width})) + 3 * mean(imbalance));
}
"""
LAYER_SHAPES = {
    "x": (4, 7, 3),
    "router.weight": (3, 4),
    "up.weight": (4, 3, 2),
    "up.bias": (8,),
    "down.weight": (4, 2, 3),
    "down.bias": (12,),
}


def softmax(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def mix(tokens, router, expert, top_k, capacity_factor):
    """One example's output, imbalance, and number of dropped picks."""
    experts = router.shape[1]
    capacity = math.ceil(capacity_factor * top_k * len(tokens) / experts)
    probabilities = softmax(tokens @ router)
    output, picks = np.zeros_like(tokens), np.zeros(experts)
    for i, (token, p) in enumerate(zip(tokens, probabilities, strict=True)):
        chosen = np.argsort(-p)[:top_k]
        for e in chosen:
            picks[e] += 1
            if picks[e] <= capacity:
                output[i] += p[e] / (p[chosen].sum() if top_k > 1 else 1) * expert(e, token)
    imbalance = experts * (picks / picks.sum()) @ probabilities.mean(0)
    return output, imbalance, np.maximum(picks - capacity, 0).sum()


def expert_linear(weights, name, e, x):
    matrices = weights[f"{name}.weight"]
    return x @ matrices[e] + weights[f"{name}.bias"].reshape(len(matrices), -1)[e]


def differences(loss, weights, step=1e-6):
    gradients = {name: np.zeros_like(tensor) for name, tensor in weights.items()}
    for name, tensor in weights.items():
        for at, value in np.ndenumerate(tensor.copy()):
            for sign in 1, -1:
                tensor[at] = value + sign * step
                gradients[name][at] += sign * loss() / (2 * step)
            tensor[at] = value
    return gradients


@pytest.mark.parametrize(
    ("top_k", "capacity_factor", "mesh"),
    [(1, 1, ""), (2, 0.8, "x:2,y:2"), (3, 100, "x:4")],
)
def test_the_layer_matches_plain_loops(top_k, capacity_factor, mesh, tmp_path):
    rng = np.random.default_rng(top_k)
    given = {name: rng.standard_normal(shape, np.float32) for name, shape in LAYER_SHAPES.items()}
    weights = {name: tensor.astype(float) for name, tensor in given.items()}
    pull = rng.standard_normal(LAYER_SHAPES["x"], np.float32)

    def expert(e, token):
        return expert_linear(weights, "down", e, np.tanh(expert_linear(weights, "up", e, token)))

    def mixed():
        router = weights["router.weight"]
        examples = [mix(x, router, expert, top_k, capacity_factor) for x in weights["x"]]
        return [np.array(part) for part in zip(*examples, strict=True)]

    def loss():
        output, imbalance, _ = mixed()
        return (output * pull).sum() + 3 * imbalance.mean()

    assert (mixed()[2].sum() > 0) == (capacity_factor < 100)
    (tmp_path / "layer.cc").write_text(LAYER)
    flags = "--set", f"experts_per_token={top_k},capacity_factor={capacity_factor}", "--mesh", mesh
    executable = build(
        tmp_path / "layer.cc", tmp_path / "train", *flags, "--layout", "batch:x,experts:x,inner:y"
    )
    training = train(
        executable,
        *("--init", write_weights(tmp_path / "initial", given), "--steps", 1, "--no-shuffle"),
        *("--data", write_tensors(tmp_path / "data.safetensors", {"pull": pull})),
    )
    assert_scalars_close(training.losses, [loss()])
    assert_tensors_close(training.gradients, differences(loss, weights))


DENSE = "--set", "layers=2,d_model=16,heads=2,d_ff=24,vocab=32,length=12,batch=8"
SPARSE = *DENSE, "--set", "experts=8,capacity_factor=1,initializer_range=0.3,balance_weight=0.1"
STEPS = "--data", "synthetic", "--steps", 3, "--lr", 0.01
TENSOR = "heads:model,d_ff:model,vocab:model"
SPLITS = {
    "experts": ("--mesh", "batch:4"),
    "sequence": (
        *("--mesh", "batch:2,model:2"),
        *("--layout", f"batch:batch,experts:batch,{TENSOR},residual_length:model"),
    ),
    "within-nodes": (
        *("--mesh", "node:2,gpu:2"),
        *("--layout", "batch:node+gpu,expert_batch:node,experts:gpu"),
    ),
    "context": ("--mesh", "batch:2,ctx:2", "--layout", "batch:batch,experts:batch,length:ctx"),
    "pipeline": (
        *("--mesh", "stage:2,batch:2", "--layout", "batch:batch,experts:batch,layers:stage"),
        *("--microbatches", 2, "--zero", 1, "--recompute", "full"),
    ),
}


@pytest.fixture(scope="module")
def one_device(gpt2):
    return train(gpt2(*SPARSE), *STEPS)


@pytest.mark.parametrize("split", SPLITS)
def test_gpt2_trains_as_on_one_device(split, gpt2, one_device):
    training = train(gpt2(*SPARSE, *SPLITS[split]), *STEPS)
    assert_same_training(training, one_device)
    assert_report_describes_run(check("gpt2", *SPARSE, *SPLITS[split]), training)


def gpt2_loss(weights, ids):
    """Of one example."""
    w = {name.removeprefix("transformer."): t.astype(float) for name, t in weights.items()}
    norm = partial(layer_norm, w)

    def block(h, x):
        def expert(e, token):
            y = gelu_tanh(expert_linear(w, f"{h}.mlp.experts.c_fc", e, token))
            return expert_linear(w, f"{h}.mlp.experts.c_proj", e, y)

        qkv = norm(f"{h}.ln_1", x) @ w[f"{h}.attn.c_attn.weight"] + w[f"{h}.attn.c_attn.bias"]
        q, k, v = qkv.reshape(len(x), 3, 2, -1).transpose(1, 2, 0, 3)
        scores = np.where(np.tri(len(x)), q @ k.mT / math.sqrt(q.shape[-1]), -np.inf)
        attended = np.hstack(softmax(scores) @ v)
        x = x + attended @ w[f"{h}.attn.c_proj.weight"] + w[f"{h}.attn.c_proj.bias"]
        y, imbalance, _ = mix(norm(f"{h}.ln_2", x), w[f"{h}.mlp.router.weight"], expert, 2, 1)
        return x + y, imbalance

    x, first = block("h.0", w["wte.weight"][ids] + w["wpe.weight"])
    x, second = block("h.1", x)
    likelihoods = softmax(norm("ln_f", x) @ w["wte.weight"].T)[np.arange(len(x) - 1), ids[1:]]
    return -np.log(likelihoods).mean() + 0.1 * (first + second)


def test_gpt2_from_its_saved_config_has_the_loss_of_plain_loops(gpt2, one_device, tmp_path):
    ids = np.random.default_rng(0).integers(32, size=(8, 12))
    data = write_tensors(tmp_path / "data.safetensors", {"input_ids": ids, "labels": ids})
    executable = gpt2("--config", one_device.saved / "config.json", "--set", "dropout=0")
    training = train(executable, "--init", one_device.saved, "--data", data, "--steps", 1)
    expected = np.mean([gpt2_loss(one_device.weights, row) for row in ids])
    assert_scalars_close(training.losses, [expected])


def test_tokens_travel_and_experts_stay():
    report = check("gpt2", *SPARSE, "--mesh", "batch:4", "--strict")
    moved = Counter()
    for call in report["collectives"]:
        moved[call["kind"]] += call["count"] * call["elements"]
    assert set(moved) == {"all_to_all", "all_reduce"}
    # There and back in both passes of two layers: 2 examples, 8 experts, 3 slots, 16 features.
    assert moved["all_to_all"] == 4 * 2 * (2 * 8 * 3 * 16)
    in_experts = 2 * 8 * (2 * 16 * 24 + 24 + 16)
    assert moved["all_reduce"] == pytest.approx(report["parameters"] - in_experts, abs=8)


def test_weights_of_another_mixture_are_refused(gpt2, one_device, tmp_path):
    dense = train(gpt2(*DENSE), *STEPS)
    assert not [
        key for key in json.loads((dense.saved / "config.json").read_text()) if "exp" in key
    ]
    rerouted = write_weights(tmp_path / "rerouted", one_device.weights)
    config = json.loads((one_device.saved / "config.json").read_text())
    (rerouted / "config.json").write_text(json.dumps(config | {"num_experts_per_tok": 1}))
    for flags, folder, message in (
        (DENSE, one_device.saved, "num_experts is 8 there and 1 in this executable"),
        (SPARSE, dense.saved, "num_experts is 1 by default there and 8 in this executable"),
        (SPARSE, rerouted, "num_experts_per_tok is 1 there and 2 in this executable"),
    ):
        result = run(gpt2(*flags), *STEPS, "--init", folder, "--init-partial", status=1)
        assert message in result.stderr


@pytest.mark.parametrize(
    "setting", ["experts_per_token=0", "experts_per_token=9", "capacity_factor=0"]
)
def test_impossible_routing_is_refused_by_name(setting):
    result = meshc("check", "gpt2", *SPARSE, "--set", setting, status=1)
    assert setting.split("=")[0] in result.stderr
