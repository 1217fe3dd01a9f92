"""Generated CUDA programs, run by the emulator."""

import pytest
from support.commands import build, check, write_model
from support.compare import (
    assert_close_in_16_bits,
    assert_report_covers_gpu,
    assert_same_training,
    assert_tensors_identical,
)
from support.cuda import build_emulated, needs_nvcc
from support.reference import (
    MESHES,
    MODEL,
    assert_matches_reference,
    assert_near_reference,
    train_like_reference,
)
from support.training import train

pytestmark = needs_nvcc


@pytest.mark.parametrize("mesh", ["one-device", "batch-and-model", "width-and-keys"])
def test_matches_reference_with_and_without_graphs(mesh, tmp_path):
    executable = build_emulated("gpt2", tmp_path / "train", *MODEL, *MESHES[mesh])
    replayed = train_like_reference(executable, "adamw")
    assert_matches_reference(replayed, "adamw")
    assert_report_covers_gpu(check("gpt2", *MODEL, *MESHES[mesh], "--target", "cuda"), replayed)
    eager = train_like_reference(executable, "adamw", "--no-graphs")
    assert eager.losses == replayed.losses
    assert_tensors_identical(eager.weights, replayed.weights)


@pytest.mark.parametrize(("precision", "travel"), [("bf16", "bf16"), ("f16", "f32")])
def test_16_bits_stay_near_the_reference(precision, travel, tmp_path):
    flags = *MESHES["batch-and-model"], "--precision", precision, "--reduce-precision", travel
    executable = build_emulated("gpt2", tmp_path / "train", *MODEL, *flags)
    assert_near_reference(train_like_reference(executable, "adamw"), "adamw")


# Depth 64 is causal with packed operands, as in GPT-2. One wrong dropout mask moves a gradient far.
ATTENTION = """
  Dim batch{"batch", 2}, heads{"heads", 2}, qkv{"qkv", 3};
  Dim length{"length", 136}, keys{"keys", 136};
  Tensor loss = constant(0);
  for (int64_t size : {32, 64, 128}) {
    Dim depth{"depth", size};
    auto drawn = [&](std::string name, Shape shape) {
      return m.parameter(name + std::to_string(size), shape, normal(1));
    };
    Tensor packed = drawn("qkv", {batch, length, qkv, heads, depth});
    AttentionOptions options{.causal = size == 64, .dropout = size == 128 ? 0 : 0.25};
    if (size == 32) options.bias = drawn("bias", {heads, length, keys});
    if (size != 64) options.mask = iota(keys) < 100 + 36 * iota(batch);
    auto of_keys = [&](int i) { return rename(slice_at(packed, qkv, i), length, keys); };
    Tensor out = attention(slice_at(packed, qkv, 0), of_keys(1), of_keys(2), length, keys, depth,
                           options);
    loss += mean(square(out - drawn("target", out.shape())));
  }
  // Grouped queries, whose d_k and d_v pass through the workspace.
  Dim depth{"depth", 80};
  Tensor q = m.parameter("q", {batch, length, heads, depth}, normal(1));
  Tensor k = m.parameter("k", {batch, keys, depth}, normal(1));
  Tensor v = m.parameter("v", {batch, keys, depth}, normal(1));
  loss += mean(square(attention(q, k, v, length, keys, depth, {.causal = true})));
  m.minimize(loss);"""


def test_tensor_core_attention_agrees_with_a_cpu_in_f32(tmp_path):
    model = write_model(tmp_path / "attend.cc", ATTENTION)
    flags = "--mesh", "x:2", "--layout", "batch:x", "--precision", "bf16", "--optimizer", "sgd"
    emulated = build_emulated(model, tmp_path / "gpu", *flags)
    source = (tmp_path / "gpu-bundle/program.cu").read_text()
    assert source.count(".tiled = true") == source.count("AttentionKind{") > 0
    expected = train(build(model, tmp_path / "cpu", "--optimizer", "sgd"), "--steps", 1)
    assert_close_in_16_bits(train(emulated, "--steps", 1), expected.losses, expected.gradients)


# Rows and columns that fill packs, warps and blocks, and that leave each of them ragged.
SHAPES = """
  Tensor loss = constant(0);
  for (auto [a, b] : {std::pair{3, 5}, {6, 8}, {64, 16}, {7, 132}, {130, 36}, {70, 131}, {2, 2052},
                      {16, 4100}}) {
    Dim rows{"rows", a}, columns{"columns", b};
    Tensor x = m.parameter("x" + std::to_string(b), {rows, columns}, normal(1));
    Tensor across = dropout(x, 0.25) - mean(x, rows);
    loss += mean(square(across) * softmax(x, columns)) * b + mean(max(x, rows));
  }
  m.minimize(loss);"""


def test_every_division_among_threads_agrees_with_a_cpu(tmp_path):
    model = write_model(tmp_path / "shapes.cc", SHAPES)
    actual, expected = (
        train(builder(model, tmp_path / builder.__name__, "--optimizer", "sgd"), "--steps", 1)
        for builder in (build_emulated, build)
    )
    assert_same_training(actual, expected)
