"""The built-ins' GPU programs avoid the slow cases that can be seen without a GPU."""

import math
import re

import pytest
from support.commands import meshc
from support.paths import ROOT

SMS = 132
# An H100 takes some microseconds for these, about as long as for a launch.
MUCH_TRAFFIC, MANY_MULTIPLICATIONS = 16 << 20, 1 << 27
LLAMA = ROOT / "models/examples/llama.cc"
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
    (LLAMA, "batch=1,length=4096", ""),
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
    kinds = re.findall(r"AttentionKind\{\.depth = (\d+), \.value_depth = (\d+)(.*?)\}", source)
    assert kinds
    return [
        f"{depth} and {value_depth}{options}"
        for depth, value_depth, options in kinds
        if depth != value_depth or int(depth) % 16 or int(depth) > 256 or "aligned" not in options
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


def test_rotary_tables_are_computed_outside_the_layers():
    scheduled = emit(LLAMA, "batch=1,length=4096", "", "schedule")
    kernels = re.findall(r"^    loop\.kernel @(\w+) (.*?)^    }", scheduled, re.M | re.S)
    with_sines = {name for name, body in kernels if re.search(r"math\.(sin|cos)", body)}
    in_layers = set(re.findall(r"^ {8}.*loop\.launch @(\w+)", scheduled, re.M))
    assert with_sines
    assert in_layers
    assert not with_sines & in_layers
