"""Schedules that overlap exchanges change no result, where exchanges really run beside the step."""

import pytest
from support.commands import build, check, meshc, write_model
from support.compare import assert_report_describes_run, assert_same_training
from support.cuda import build_emulated, needs_nvcc
from support.launchers import MPIRUN
from support.training import train

SIZES = "--set", "layers=4,d_model=16,heads=2,d_ff=32,vocab=32,length=16,batch=8"
STEPS = "--data", "synthetic", "--steps", 3
TENSOR = "heads:x,d_ff:x"
STAGES = "--mesh s:2,x:2 --layout layers:s,batch:x --microbatches 4"
# Small tensors get the schedules of large ones.
EAGER = "piece_entries=1, overlap_percent=1000, launch_cost=0, byte_cost=0, network_byte_cost="
# Each case's flags, the cost of a byte sent, and what its program has.
CASES = {
    "tensor": (f"--mesh x:2 --layout {TENSOR} --recompute full", 50, ["named.concat"]),
    "sequence": (
        f"--mesh x:2 --layout {TENSOR},residual_length:x --microbatches 8",
        50,
        ["stretch=2"],
    ),
    "experts": ("--mesh x:2 --layout batch:x,experts:x --set experts=2", 50, ["all_to_all"]),
    "zero 1": ("--mesh x:2 --layout batch:x --zero 1 --microbatches 2", 1, ["last}", "by_layer"]),
    "zero 3": (f"--mesh y:2,x:2 --layout batch:y,{TENSOR} --zero 3", 50, ["ahead"]),
    "stages": (f"{STAGES} --interleave 2 --zero 1", 1, ["last}", "by_layer"]),
    "stages on slow links": (f"{STAGES} --interleave 2", 10**6, ["last}", " weights("]),
    "uneven stages": (
        f"{STAGES} --interleave 2 --zero 1 --set layers=7",
        1,
        ["unpadded", "by_layer"],
    ),
    "uneven stages, zero 3": (
        f"{STAGES} --zero 3 --recompute full --set layers=5",
        1,
        ["unpadded", "ahead"],
    ),
}


@pytest.fixture(params=CASES)
def case(request, monkeypatch, tmp_path):
    flags, byte_cost, marks = CASES[request.param]
    flags = *SIZES, *flags.split()
    settings = flags[flags.index("--set", 1) :] if "--set" in flags[1:] else ()
    whole = train(build("gpt2", tmp_path / "whole", *SIZES, *settings), *STEPS)
    monkeypatch.setenv("MESHC_CAPABILITIES", f"{EAGER}{byte_cost}, node_devices=1")
    program = meshc("build", "gpt2", *flags, "--emit", "communicate").stdout
    assert [mark for mark in marks if mark not in program] == []
    return flags, whole


def test_under_mpirun(case, tmp_path):
    flags, whole = case
    report = check("gpt2", *flags)
    launcher = *MPIRUN, "-np", 2 ** len(report["mesh"])
    split = train(build("gpt2", tmp_path / "train", *flags), *STEPS, launcher=launcher)
    assert_same_training(split, whole)
    # The report is of the busiest stage, and the statistics are of the first.
    if "s" not in report["mesh"]:
        assert_report_describes_run(report, split)


@needs_nvcc
@pytest.mark.parametrize("case", ["sequence", "zero 1", "uneven stages"], indirect=True)
def test_on_emulated_gpus(case, tmp_path):
    flags, whole = case
    assert_same_training(train(build_emulated("gpt2", tmp_path / "gpu", *flags), *STEPS), whole)


STACK = """
  Dim batch = m.dim("batch", 4096), io{"io", 8}, vocab{"vocab", 1024}, layers{"layers", 2};
  Tensor x = m.input("x", {batch, io});
  auto stack = [&](Dim along, Tensor start) {
    return m.stack(along, start, [&](Tensor h) {
      return h + tanh(h * m.parameter(along.name + ".{}", {io}, normal(1)));
    });
  };"""
GATHERED_STACKS = {
    "whose adjoint runs on another stage": (
        """Tensor encoded = stack(Dim{"encoder", 3}, x);
           m.minimize(mean(square(stack(layers, stop_gradient(encoded)) - 2 * encoded)));""",
        "--mesh s:2,x:2 --layout layers:s,batch:x --microbatches 2",
    ),
    "that follows a product in chunks": (
        """Tensor logits = contract(x, m.parameter("head", {io, vocab}, normal(0.3)), io);
           Tensor y = stack(layers, x * stop_gradient(max(logits, vocab)));
           m.minimize(mean(square(y)) + mean(logsumexp(logits, vocab)));""",
        "--mesh x:2 --layout batch:x",
    ),
}


@pytest.mark.parametrize("name", GATHERED_STACKS)
def test_a_stack_is_gathered_before_it_is_read(name, tmp_path):
    body, flags = GATHERED_STACKS[name]
    source = write_model(tmp_path / "gathered.cc", STACK + body)
    split = train(build(source, tmp_path / "split", *flags.split(), "--zero", 1), *STEPS)
    assert_same_training(split, train(build(source, tmp_path / "whole"), *STEPS))
