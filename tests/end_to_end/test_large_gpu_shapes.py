"""What only larger tensors get on a GPU, in the emulator: aligned products and sums in parts."""

import pytest
from support.commands import build, meshc, write_model
from support.compare import assert_same_training
from support.cuda import build_emulated, needs_nvcc
from support.training import train

# A norm's gradients are summed beside its rows, and the other reductions down the columns.
MODEL = """
  const Dim batch{"batch", 2}, length{"length", 1801}, width = m.dim("width", 300);
  const Dim few{"few", 4}, classes{"classes", 134};
  Tensor x = m.input("x", {batch, length, few});
  x = contract(x, m.parameter("in", {few, width}, normal(1)), few);
  x = x + m.parameter("shift", {width}, normal(1));
  x = x * rsqrt(mean(square(x), width) + 1e-5) * m.parameter("gain", {width}, normal(1));
  const Tensor y = contract(tanh(x), m.parameter("out", {few, width}, normal(0.1)), width);
  const Tensor z = contract(y, m.parameter("head", {few, classes}, normal(1)), few);
  const Tensor spread = mean(square(x), {batch, length}) * max(y * x, {batch, length, few});
  m.minimize(mean(square(logsumexp(z, classes) - 3)) + 0.1 * mean(spread));"""
STEPS = "--data", "synthetic", "--steps", 2


@needs_nvcc
@pytest.mark.parametrize(
    "flags", ["--set width=300", "--set width=1031 --mesh a:2 --layout batch:a --zero 2"]
)
def test_emulated_gpus_agree_with_the_cpu(flags, tmp_path):
    source, flags = write_model(tmp_path / "wide.cc", MODEL), flags.split()
    program = meshc("build", source, *flags, "--target", "cuda", "--emit", "fuse").stdout
    assert "classes=136" in program
    assert "loop.accumulate" in program
    assert any("parts =" in line and "column_lanes" not in line for line in program.splitlines())
    expected = train(build(source, tmp_path / "cpu", *flags[:2]), *STEPS)
    assert_same_training(train(build_emulated(source, tmp_path / "gpu", *flags), *STEPS), expected)
