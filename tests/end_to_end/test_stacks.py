"""A stack trains as the same block does when C++ repeats it."""

from support.commands import build, write_model
from support.compare import assert_same_training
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
