"""The rewrites that only stacks of several layers get in 16 bits keep the results of f32."""

import platform

import pytest
from support.commands import build, meshc, run
from support.compare import assert_close_in_16_bits
from support.cuda import build_emulated, needs_nvcc
from support.training import train

SIZES = "layers=4,d_model=32,d_ff=64,vocab=64,length=24,batch=4,dropout=0"
# Each model's arguments, and what its program on a GPU has.
MODELS = {
    "gpt2": (
        ("gpt2", "--set", f"{SIZES},heads=2"),
        ["fused_einsum gelu ", "fused_einsum gelu_gradient", "fused_einsum sums"],
    ),
    "bert": (("bert", "--set", f"{SIZES},heads=2,max_predictions=4"), ['"merged columns"=96']),
    "t5": (
        ("t5", "--set", f"{SIZES},heads=2,d_kv=16,target_length=8,feed_forward=gated-gelu"),
        ['"merged columns"=128'],
    ),
    "llama": (
        ("llama", "--set", f"{SIZES},query_heads=4,heads=2,d_kv=16"),
        ['"merged columns"=128'],
    ),
}
STEP = "--data", "synthetic", "--steps", 1
BF16 = "--precision", "bf16"


@pytest.fixture(scope="module", params=MODELS)
def model(request, tmp_path_factory):
    arguments, rewrites = MODELS[request.param]
    # T5's unscaled scores magnify bf16's rounding to 8%, which would hide a fault.
    precision = ("--precision", "f16") if request.param == "t5" else BF16
    program = meshc("build", *arguments, *precision, "--target", "cuda", "--emit", "fuse").stdout
    assert [rewrite for rewrite in rewrites if rewrite not in program] == []
    executable = build(arguments[0], tmp_path_factory.mktemp("f32") / "train", *arguments[1:])
    return (*arguments, *precision), train(executable, *STEP)


def test_a_cpu(model, tmp_path):
    (source, *flags), expected = model
    executable = build(source, tmp_path / "train", *flags, "--mesh", "batch:2,model:2")
    assert_close_in_16_bits(train(executable, *STEP), expected.losses, expected.gradients)


@needs_nvcc
def test_an_emulated_gpu_with_either_attention(model, tmp_path):
    (source, *flags), expected = model
    executable = build_emulated(source, tmp_path / "train", *flags)
    for kernels in "repeatable", "own":
        actual = train(executable, *STEP, "--attention", kernels)
        assert_close_in_16_bits(actual, expected.losses, expected.gradients)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names x86 CPUs")
def test_arch_decides_whether_bf16_has_instructions_of_its_own(tmp_path):
    source, *flags = MODELS["gpt2"][0]
    portable = build(source, tmp_path / "portable", *flags, *BF16, "--arch", "x86-64-v2")
    report = run(portable, "--doctor").stdout
    assert " products" in report
    assert "AMX" not in report
    assert "BF16" not in report
    newest = build(source, tmp_path / "newest", *flags, *BF16, "--arch", "sapphirerapids")
    result = run(newest, "--doctor", status=None)
    if result.returncode != 0:
        assert "which this CPU lacks" in result.stderr
    else:
        expected = train(portable, *STEP)
        assert_close_in_16_bits(train(newest, *STEP), expected.losses, expected.gradients)
