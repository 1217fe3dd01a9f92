"""Strategies drawn at random leave the results of models unlike a transformer as they are.

MESHC_STRATEGY_SEEDS=100:200 runs that range of seeds instead of the usual ones.
"""

import functools
import random
import shlex

import pytest
from support.cases import seeds
from support.commands import build, run, write_model
from support.compare import LOSS_TOLERANCE, assert_same_training, assert_tensors_close
from support.training import read_metrics, train

SIZES = """
  Dim batch = m.dim("batch", 12), layers{"layers", 12}, io{"io", 5}, hidden{"hidden", 6};
  Dim time{"time", 3}, classes{"classes", 7};
  Tensor x = m.input("x", {batch, time, io});
  auto weight = [&](auto name, Shape shape) { return m.parameter(name, shape, normal(0.3)); };
"""
MODELS = {
    # Weights that are computed from parameters, and a penalty that no example has a part in.
    "reparameterized": """
      Dim rank{"rank", 2};
      Tensor shared = weight("shared", {hidden, io}), gain = weight("gain", {});
      auto out = m.stack(layers, {x * gain, constant(0), constant(0)}, [&](std::vector<Tensor> in) {
        Tensor w = einsum(weight("a", {io, rank}), exp(weight("b", {rank, hidden})), {io, hidden});
        Tensor unused = weight("unused", {io}), idle = weight("idle", {hidden});
        Tensor h = dropout(tanh(contract(in[0], w, io)), 0.2) * weight("scale", {});
        return std::vector<Tensor>{in[0] + contract(h, shared, hidden),
                                   in[1] + sum(square(w)) + sum(square(idle)),
                                   0.9 * in[2] + mean(square(h))};
      });
      Dim depth{"depth", layers.size}, latent{"latent", 2}, keys{"keys", 2};
      Tensor gains = rename(weight("gains", {layers}), layers, depth);
      out = m.stack(layers, out, [&](std::vector<Tensor> in) {
        Tensor q = weight("latents", {latent, io}), k = rename(q, latent, keys);
        Tensor h = in[0] * sum(attention(q, k, k, latent, keys, io), latent);
        return std::vector<Tensor>{in[0] + h * gather(gains, m.layer_index(), depth), in[1],
                                   in[2] + mean(square(h))};
      });
      m.minimize(mean(square(out[0])) + 0.01 * out[1] + out[2] + sum(square(shared)));""",
    # Values that skip stacks in both directions, a stack that no gradient reaches, and one that
    # stays whole on the first stage.
    "skips": """
      auto block = [&](const char* name, Tensor extra) {
        return [&, name, extra](Tensor y) {
          Tensor h = tanh(contract(y + extra, weight(name, {io, hidden}), io));
          return y + 0.3 * sum(h, hidden) * cast(m.layer_index() % 3, DType::f32);
        };
      };
      Tensor first = m.stack(Dim{"early", 2}, x, block("early", constant(0)));
      Tensor frozen = stop_gradient(m.stack(layers, first, block("frozen", x)));
      Tensor down = m.stack(layers, first * frozen * 0.1, block("down", first));
      Tensor middle = sin(down) * weight("middle", {io});
      Tensor up = m.stack(layers, middle, block("up", down * 0.1));
      m.minimize(mean(square(up * sin(first) - middle)) + mean(abs(down)));""",
    # Examples that are merged with time, and a count that differs between microbatches.
    "flattened": """
      Dim tokens{"tokens", batch.size * time.size};
      Tensor ids = reshape(m.input("ids", {batch, time}, classes), {tokens});
      Tensor table = weight("table", {classes, io});
      Tensor embedded = reshape(x, {tokens, io}) + gather(table, ids, classes);
      Tensor y = m.stack(layers, embedded, [&](Tensor y) {
        Tensor h = dropout(tanh(contract(y, weight("in", {io, hidden}), io)), 0.1);
        return y + 0.3 * contract(h, weight("out", {hidden, io}), hidden);
      });
      Tensor counted = cast(ids < max(ids) - 2, DType::f32);
      Tensor losses = -gather(log_softmax(contract(y, table, io), classes), ids, classes);
      m.minimize(sum(losses * counted) / (sum(counted) + 1));""",
}
OPTIMIZERS = {"reparameterized": "sgd", "skips": "lamb", "flattened": "adafactor"}


def draw_strategies(rng: random.Random) -> list:
    stages, data = rng.choice([1, 2, 2, 3]), rng.choice([1, 2, 2, 3])
    batches = [count for count in (1, 2, 3, 4, 6) if 12 % (count * data) == 0]
    return [
        *("--mesh", f"stage:{stages},data:{data},model:{rng.choice([1, 2])}"),
        *("--layout", "layers:stage,batch:data,tokens:data,hidden:model"),
        *("--microbatches", rng.choice(batches), "--zero", rng.randrange(4)),
        *("--interleave", rng.choice([1, 2]) if stages > 1 else 1),
        *("--recompute", rng.choice(["none", "selective", "full"])),
    ]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    @functools.cache
    def with_flags(name, *flags):
        folder = tmp_path_factory.mktemp(name)
        source = write_model(folder / f"{name}.cc", SIZES + MODELS[name])
        executable = build(source, folder / "train", "--optimizer", OPTIMIZERS[name], *flags)
        return train(executable, "--data", "synthetic", "--steps", 3, "--lr", 0.01)

    return with_flags


@pytest.mark.parametrize("seed", seeds("MESHC_STRATEGY_SEEDS", range(9)))
def test_agrees_with_one_device(trained, seed):
    name = list(MODELS)[seed % len(MODELS)]
    flags = draw_strategies(random.Random(seed))
    if name == "reparameterized":
        # It renames its layers, which interleaving refuses.
        flags += ["--interleave", 1]
    print(name, shlex.join(map(str, flags)))
    split, whole = trained(name, *flags), trained(name)
    assert_same_training(split, whole)
    assert_tensors_close(split.weights, whole.weights)


JUDGED = """
  Dim batch = m.dim("batch", 4), io{"io", 5}, layers{"layers", 4}, judges{"judges", 4};
  auto block = [&](Tensor y, auto name) { return tanh(y * m.parameter(name, {io}, normal(2))); };
  Tensor x = m.input("x", {batch, io});
  Tensor h = m.stack(layers, x - mean(x, batch), [&](Tensor y) { return block(y, "w") + 0.5; });
  m.minimize(mean(square(h)));
  m.metric("score", mean(m.stack(judges, h, [&](Tensor y) { return block(y, "j") + 0.5; })));"""


def test_evaluation_keeps_the_batchs_mean_and_the_order_of_its_own_layers(tmp_path):
    source = write_model(tmp_path / "judged.cc", JUDGED)
    pipeline = "--mesh", "stage:2", "--layout", "layers:stage,judges:stage", "--interleave", 2

    def evaluated(name, *flags):
        data = "--data", "synthetic", "--eval-data", "synthetic", "--steps", 1
        run(build(source, tmp_path / name, *flags), *data, "--metrics", tmp_path / "metrics.jsonl")
        return read_metrics(tmp_path / "metrics.jsonl")[-1]["eval"]

    split = evaluated("split", *pipeline, "--microbatches", 2)
    assert split == pytest.approx(evaluated("whole"), rel=LOSS_TOLERANCE)
