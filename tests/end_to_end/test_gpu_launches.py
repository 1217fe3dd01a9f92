"""The built-ins' GPU programs avoid the slow cases that can be seen without a GPU."""

import math
import re

import pytest
from support.commands import check, meshc, run
from support.cuda import build_emulated, needs_nvcc
from support.paths import ROOT

SMS = 132
# An H100 takes some microseconds for these, about as long as for a launch.
MUCH_TRAFFIC, MANY_MULTIPLICATIONS = 16 << 20, 1 << 27
# Attention over fewer takes half the SMs about as long as a few launches.
MANY_SCORE_TERMS = 1 << 29
CASES = [
    ("gpt2", "batch=8", ""),
    ("gpt2", "batch=16", ""),
    ("gpt2", "batch=1,length=1021", ""),
    ("gpt2", "batch=64", "--mesh batch:2,model:4 --pad vocab --zero 2 --microbatches 2"),
    ("gpt2", "d_model=2560,heads=32", ""),
    ("bert", "batch=8", ""),
    ("bert", "batch=256,length=128", ""),
    ("t5", "batch=8", ""),
    ("t5", "batch=128", ""),
    ("next-item", "batch=256", ""),
    ("next-item", "batch=4096", ""),
    ("llama", "batch=1,length=4096", ""),
]
LARGE = [
    ("gpt2", "batch=16"),
    ("bert", "batch=256,length=128"),
    ("t5", "batch=128"),
    ("next-item", "batch=4096"),
    ("llama", "batch=1,length=4096"),
]


def traffic(launch: str, positions: int) -> int:
    """A kernel reads a table or a view only where it has positions."""
    tensors = re.findall(r"tensor<(?:i|b?f)(\d+)\[(.*?)\]>", launch)
    return sum(
        min(math.prod(map(int, re.findall(r"=(\d+)", dims))), positions) * int(bits) // 8
        for bits, dims in tensors
    )


def narrow_kernels(scheduled: str, source: str) -> list[str]:
    blocks = dict(re.findall(r"launch\((\w+), Grid\{(\d+)", source))
    loops = dict(re.findall(r"loop\.kernel @(\w+) (rows .*? columns \[.*?\])", scheduled))
    launches = re.findall(r"loop\.launch @(\w+)(.*)", scheduled)
    assert launches
    return [
        f"{name} has {blocks[name]} blocks for {loops[name]}"
        for name, launch in launches
        if int(blocks[name]) < SMS
        and traffic(launch, math.prod(map(int, re.findall(r"\d+", loops[name])))) > MUCH_TRAFFIC
    ]


def misaligned_products(source: str) -> list[str]:
    """Hopper's kernels need every row of every matrix to start at a multiple of 16 bytes."""
    products = re.findall(r"\{\.batch = (\d+), \.m = (\d+), \.n = (\d+), \.k = (\d+), (.*)", source)
    assert products
    return [
        f"{sizes}: {matrices}"
        for *sizes, matrices in products
        if math.prod(map(int, sizes)) > MANY_MULTIPLICATIONS
        and (
            any(int(x) > 1 and int(x) % 8 for x in re.findall(r"(?:row|column) = (\d+)", matrices))
            or any(int(x) % 16 for x in re.findall(r"\.alignment = (\d+)", matrices))
        )
    ]


def general_attention(source: str) -> list[str]:
    kinds = re.findall(r"AttentionKind\{(.*?)\}", source)
    assert kinds
    return [kind for kind in kinds if ".tiled = true" not in kind]


def narrow_attention(source: str) -> list[str]:
    """A block takes up to 128 queries of one head. The kernels' own tests cover grouped keys."""
    shapes = re.findall(
        r"\.batch = \{([\d, ]+)\}, \.queries = (\d+), \.keys = (\d+), \.depth = (\d+)", source
    )
    assert shapes
    return [
        f"{batch} heads of {queries} queries"
        for batch, queries, keys, depth in shapes
        for heads in [math.prod(map(int, batch.split(",")))]
        if heads * math.ceil(int(queries) / 128) < SMS / 2
        and heads * int(queries) * int(keys) * int(depth) > MANY_SCORE_TERMS
    ]


def emit(model, sizes, flags, phase):
    options = "--set", sizes, *flags.split(), "--precision", "bf16", "--target", "cuda"
    return meshc("build", model, *options, "--emit", phase).stdout


@pytest.mark.parametrize(("model", "sizes", "flags"), CASES, ids=lambda x: getattr(x, "stem", x))
def test_no_launch_is_on_a_cliff(model, sizes, flags):
    scheduled, source = (emit(model, sizes, flags, phase) for phase in ("schedule", "generate"))
    assert narrow_kernels(scheduled, source) == []
    assert misaligned_products(source) == []
    assert general_attention(source) == []
    assert narrow_attention(source) == []


@needs_nvcc
@pytest.mark.parametrize(("model", "sizes"), LARGE, ids=lambda x: getattr(x, "stem", x))
def test_no_kernel_spills_registers(model, sizes, tmp_path):
    (tmp_path / "program.cu").write_text(emit(model, sizes, "", "generate"))
    command = "nvcc", "-std=c++20", "-arch=sm_90", "-cubin", "-Xptxas=-v", "-I", ROOT, "program.cu"
    report = run(*command, cwd=tmp_path).stderr
    kernels = re.findall(r"properties for (\w+)\n.* (\d+) bytes spill stores", report)
    assert len(kernels) > 20
    assert [name for name, spilled in kernels if int(spilled) > 0] == []


@needs_nvcc
@pytest.mark.parametrize(
    ("model", "sizes"),
    [
        ("gpt2", "batch=16,d_kv=64,dropout=0"),
        ("llama", "batch=1,length=8192,query_heads=32,heads=8,d_kv=128"),
    ],
    ids=["gpt2", "llama"],
)
def test_cudnn_takes_attention_at_its_usual_sizes(model, sizes, tmp_path):
    """The emulator has cuDNN's front end validate each graph for sm_80, sm_90 and sm_100."""
    flags = "--set", f"layers=1,vocab=64,d_model=64,d_ff=64,{sizes}", "--precision", "bf16"
    executable = build_emulated(model, tmp_path / "train", *flags)
    started = run(executable, "--data", "synthetic", "--steps", 0)
    assert "attention runs on cuDNN (emulated)\n" in started.stderr


def test_the_cost_model_sees_a_kernel_of_few_blocks(tmp_path):
    def seconds(hardware):
        sizes = "layers=64,batch=1,length=512,heads=1,d_model=256,vocab=64"
        flags = "--precision", "bf16", "--target", "cuda", "--hardware", hardware
        return check("gpt2", "--set", sizes, *flags)["estimate"]["step_seconds"]

    (tmp_path / "small.toml").write_text('base = "h100"\nmultiprocessors = 1\n')
    assert seconds("h100") > 1.1 * seconds(tmp_path / "small.toml")


def test_rotary_tables_are_computed_outside_the_layers():
    scheduled = emit("llama", "batch=1,length=4096", "", "schedule")
    kernels = re.findall(r"^    loop\.kernel @(\w+) (.*?)^    }", scheduled, re.M | re.S)
    with_sines = {name for name, body in kernels if re.search(r"math\.(sin|cos)", body)}
    in_layers = set(re.findall(r"^ {8}.*loop\.launch @(\w+)", scheduled, re.M))
    assert with_sines
    assert in_layers
    assert not with_sines & in_layers
