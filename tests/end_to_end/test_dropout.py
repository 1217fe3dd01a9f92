"""What dropout keeps, read through probes: parameters whose gradient is what they multiply."""

import itertools

import numpy as np
import pytest
from support.commands import build, write_model
from support.compare import assert_tensors_close
from support.cuda import build_emulated, needs_nvcc
from support.training import train, write_weights

RATE = 0.3
LAYERS, HEADS, QUERIES, KEYS, DEPTH = 2, 2, 70, 76, 6
# With the identity for values, attention gives its probabilities after dropout.
BODY = f"""
  Dim heads{{"heads", {HEADS}}}, queries{{"queries", {QUERIES}}}, keys{{"keys", {KEYS}}};
  Dim depth{{"depth", {DEPTH}}}, picked{{"picked", {KEYS}}};
  Tensor identity = one_hot(iota(keys), picked);
  m.minimize(m.stack({{"layers", {LAYERS}}}, constant(0), [&](Tensor loss) {{
    auto parameter = [&](std::string name, Shape shape) {{
      return m.parameter(name + "{{}}", shape, zeros());
    }};
    auto probe = [&](std::string name, Tensor x) {{
      loss += sum(x * parameter(name, {{heads, queries, picked}}));
    }};
    auto attend = [&](Tensor q, Tensor k, Tensor v, Tensor bias) {{
      return attention(q, k, v, queries, keys, depth, {{.bias = bias, .dropout = {RATE}}});
    }};
    probe("plain", dropout(constant(1, {{heads, queries, picked}}), {RATE}));
    probe("uniform", attend(constant(0, {{heads, queries, depth}}), constant(0, {{keys, depth}}),
                            identity, {{}}) * {KEYS});
    probe("scaled", dropout(parameter("x", {{heads, queries, picked}}), {RATE}));
    probe("attended", attend(parameter("q", {{heads, queries, depth}}),
                             parameter("k", {{heads, keys, depth}}),
                             identity + parameter("v", {{keys, picked}}),
                             parameter("bias", {{queries, keys}})));
    return loss;
  }}));"""
CELLS = HEADS, QUERIES, KEYS
DRAWN = {
    "x": CELLS,
    "scaled": CELLS,
    "attended": CELLS,
    "q": (HEADS, QUERIES, DEPTH),
    "k": (HEADS, KEYS, DEPTH),
    "bias": (QUERIES, KEYS),
}


@pytest.fixture(scope="module")
def initial():
    rng = np.random.default_rng(0)
    return {
        f"{name}{layer}": rng.standard_normal(shape, np.float32)
        for name, shape in DRAWN.items()
        for layer in range(LAYERS)
    }


def train_probes(folder, initial, layout, builder=build):
    flags = "--mesh", "x:2,y:2", "--layout", layout, "--optimizer", "sgd"
    return train(
        builder(write_model(folder / "probed.cc", BODY), folder / "train", *flags),
        *("--init", write_weights(folder / "initial", initial), "--init-partial"),
        *("--data", "synthetic", "--steps", 2, "--lr", 1e-4, "--clip-norm", 0),
    )


@pytest.fixture(scope="module", params=["", "queries:x,keys:y"], ids=["whole", "split"])
def training(request, initial, tmp_path_factory):
    return train_probes(tmp_path_factory.mktemp("dropout"), initial, request.param)


def masks(training) -> dict[tuple, np.ndarray]:
    """These probes start at zero, so they end as a multiple of their two gradients' sum."""
    found = {}
    for name, layer in itertools.product(["plain", "uniform"], range(LAYERS)):
        first = training.gradients[f"{name}{layer}"]
        second = training.weights[f"{name}{layer}"] / -1e-4 - first
        for step, head in itertools.product((0, 1), range(HEADS)):
            found[name, layer, step, head] = (first, second)[step][head] * (1 - RATE)
    return found


def test_keeps_the_right_share_and_scales_it_up(training):
    for mask in masks(training).values():
        kept = mask > 0.5
        np.testing.assert_allclose(mask, kept, atol=1e-5)
        # Five standard deviations.
        assert kept.mean() == pytest.approx(1 - RATE, abs=0.032)
        assert all(0 < line.mean() < 1 for line in [*kept, *kept.T])


def test_ops_layers_steps_and_heads_draw_independently(training):
    for (one, a), (other, b) in itertools.combinations(masks(training).items(), 2):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.07, (one, other)


@needs_nvcc
def test_gpus_drop_what_a_cpu_drops(initial, tmp_path_factory):
    on_cpu = masks(train_probes(tmp_path_factory.mktemp("cpu"), initial, ""))
    emulated = train_probes(
        tmp_path_factory.mktemp("gpu"), initial, "queries:x,keys:y", build_emulated
    )
    for name, mask in masks(emulated).items():
        np.testing.assert_array_equal(mask > 0.5, on_cpu[name] > 0.5)


@pytest.mark.parametrize("layer", range(LAYERS))
def test_backward_pass_drops_what_the_forward_pass_dropped(training, initial, layer):
    given = {name: initial[f"{name}{layer}"].astype(float) for name in DRAWN}
    kept = {
        name: (training.gradients[f"{name}{layer}"] != 0) / (1 - RATE)
        for name in ("scaled", "attended")
    }
    q, k = given["q"], given["k"]
    weights = np.exp(q @ k.mT / np.sqrt(DEPTH) + given["bias"])
    probabilities = weights / weights.sum(-1, keepdims=True)
    dropped = probabilities * kept["attended"]
    pulls = dropped * given["attended"]
    d_scores = pulls - probabilities * pulls.sum(-1, keepdims=True)
    expected = {
        "scaled": given["x"] * kept["scaled"],
        "x": given["scaled"] * kept["scaled"],
        "attended": dropped,
        "q": d_scores @ k / np.sqrt(DEPTH),
        "k": d_scores.mT @ q / np.sqrt(DEPTH),
        "v": (dropped.mT @ given["attended"]).sum(0),
        "bias": d_scores.sum(0),
    }
    assert_tensors_close(
        {name: training.gradients[f"{name}{layer}"] for name in expected}, expected
    )
