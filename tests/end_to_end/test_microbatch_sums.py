"""Microbatches take a model apart wherever no example needs the others, however it is written."""

import pytest
from support.commands import build, write_model
from support.compare import assert_same_training
from support.training import train

BODY = """
  Dim batch = m.dim("batch", 12), time{"time", 3}, d{"d", 4}, layers{"layers", 2};
  Dim tokens{"tokens", time.size * batch.size}, stem{"stem", 2};
  Tensor x = m.input("x", {batch, time, d}), mask = cast(m.input("keep", {batch}) > 0, DType::f32);
  auto weight = [&](auto name, Shape shape) { return m.parameter(name, shape, normal(0.5)); };

  // A time-major flatten, with numbers that depend on the position in it.
  Tensor flat = reshape(broadcast(x, {time, batch, d}), {tokens, d}) * weight("flat", {d});
  Tensor ramp = rename(cast(iota(Dim{"position", tokens.size}), DType::f32),
                       Dim{"position", tokens.size}, tokens);
  x = reshape(dropout(tanh(flat), 0.2) + 0.01 * ramp, {time, batch, d});

  // A learned scale that goes through two stacks, the mask, a penalty that each layer adds to each
  // example, and a batch statistic that only a metric reads.
  auto early = m.stack(stem, {x, exp(weight("scale", {})), mask}, [&](std::vector<Tensor> c) {
    return std::vector{tanh(c[0] * c[1]), c[1] * weight("decay", {}), c[2]};
  });
  std::vector<Tensor> c{early[0], sin(early[1]), early[2], constant(0, {batch}), x};
  c = m.stack(layers, c, [&](std::vector<Tensor> c) {
    Tensor h = tanh(c[0] * weight("w", {d}));
    return std::vector{h, c[1] * 0.9, 0.5 * c[2], 0.5 * c[3] + mean(h, {time, d}) + mean(square(h)),
                       c[4] / max(abs(h), batch)};
  });
  m.metric("statistic", mean(c[4]));

  Tensor each = mean(square(c[0] * c[1]), {time, d}), shared = mean(abs(c[0]));
  m.minimize(mean(each + weight("c", {}) * shared) + mean(c[3]) +
             mean(square(c[0]) - 0.3 * mean(c[0], batch)) +
             sum(c[2] * (each + 0.2 * shared)) / (sum(c[2]) + 1));"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    model = write_model(tmp_path_factory.mktemp("sums") / "sums.cc", BODY)
    return lambda *flags: train(
        build(model, model.with_suffix(""), *flags), "--data", "synthetic", "--steps", 2
    )


@pytest.fixture(scope="module")
def whole(trained):
    return trained()


@pytest.mark.parametrize(
    "flags",
    [
        "--microbatches 3",
        "--microbatches 2 --mesh stage:2,data:2 --layout layers:stage,batch:data --zero 3",
    ],
)
def test_agrees_with_the_whole_batch(trained, whole, flags):
    assert_same_training(trained(*flags.split()), whole)
