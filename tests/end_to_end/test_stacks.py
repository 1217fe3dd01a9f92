"""A stack trains as the same block does when C++ repeats it."""

import pytest
from support.commands import build, meshc, write_model
from support.compare import assert_same_training, assert_scalars_close, assert_tensors_close
from support.paths import CASES
from support.training import train

# Carried values that move to an earlier place, to a later one, and to two.
BODY = """
  Dim layers{"layers", 3}, d{"d", 5};
  Tensor g = m.parameter("g", {d}, normal(1)), x = m.parameter("x", {d}, normal(1));
  auto block = [&](std::vector<Tensor> v) {
    Tensor mixed = tanh(v[0] * g + v[1] * v[2]) + sin(v[3] * v[4]);
    return std::vector{v[1], mixed, v[0], mixed, v[2]};
  };
  std::vector<Tensor> carried{x * g, x + g, x, x, cos(g)};
  if (m.setting("unrolled", 0)) {
    for (int i = 0; i < layers.size; ++i) carried = block(carried);
  } else {
    carried = m.stack(layers, carried, block);
  }
  m.minimize(mean(square(carried[0] + 2 * carried[1] - carried[2] * carried[3] + carried[4])));"""


def test_carried_values_may_change_places(tmp_path):
    model = write_model(tmp_path / "shuffling.cc", BODY)
    stacked, unrolled = (
        train(build(model, tmp_path / f"train{i}", "--set", f"unrolled={i}"), "--steps", 3)
        for i in (0, 1)
    )
    assert_same_training(stacked, unrolled)


# sqrt has an infinite derivative at 0, where `zero` starts. Each of those roots is read by the
# loss in no layer, or not in the layer in which it is taken at 0.
UNREAD_ROOTS = """
  Dim layers{"layers", 4}, d{"d", 5};
  Tensor g = m.parameter("g", {d}, normal(1)), zero = m.parameter("zero", {d}, zeros());
  Tensor before = sqrt(m.parameter("before", {d}, zeros()) * g * g);
  auto block = [&](std::vector<Tensor> v, Tensor layer) {
    Tensor last = sqrt(square(g) * (3 - layer));
    Tensor odd = sqrt(square(v[3]) * (layer - 2 * floor(layer / 2)) + zero);
    return std::vector{tanh(v[0] * g + v[1]), last, odd, v[2] * g, v[4] + sqrt(zero), v[0]};
  };
  std::vector<Tensor> c{g, g, g + 1, g + 2, before, before};
  if (m.setting("unrolled", 0)) {
    for (int i = 0; i < layers.size; ++i) c = block(c, constant(i));
  } else {
    c = m.stack(layers, c, [&](auto v) { return block(v, cast(m.layer_index(), DType::f32)); });
  }
  m.minimize(mean(square(c[0] + c[2] + c[5])));"""


def test_no_derivative_is_taken_where_the_loss_reads_nothing(tmp_path):
    model = write_model(tmp_path / "roots.cc", UNREAD_ROOTS)
    pipeline = "--mesh", "stage:2", "--layout", "layers:stage"
    stacked = train(build(model, tmp_path / "stacked", *pipeline), "--steps", 1)
    unrolled = train(build(model, tmp_path / "unrolled", "--set", "unrolled=1"), "--steps", 1)
    assert_scalars_close(stacked.norms, unrolled.norms, "gradient norms")
    assert_tensors_close(
        *({name: each.gradients[name] for name in ("g", "zero")} for each in (stacked, unrolled))
    )


def first_step(tmp_path, name, *flags):
    executable = build(CASES / f"{name}.cc", tmp_path / "train", *flags)
    return train(executable, "--data", "synthetic", "--steps", 1)


def test_a_value_that_only_a_metric_reads(tmp_path):
    assert first_step(tmp_path, "reported_carry").norms == pytest.approx([1.00915], abs=1e-5)


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("carried_parameter", "--mesh x:2 --layout batch:x --zero 3"),
        ("stack_before_pipeline", "--mesh stage:2 --layout layers:stage"),
        ("learned_carry", "--microbatches 2"),
    ],
)
def test_agrees_with_one_device(name, flags):
    assert "agree" in meshc("verify", CASES / f"{name}.cc", *flags.split()).stdout
