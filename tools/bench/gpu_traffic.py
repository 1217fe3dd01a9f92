#!/usr/bin/env python3
"""Counts the launches and device-memory bytes of one bf16 step of GPT-2 124M, without a GPU.

It reads the scheduled program. A call is charged each of its operands and results once, and
attention's gradient, which is two launches, all its operands but `out` twice. Those are meshc's own
kernels, since cuDNN's traffic is unknown. A product counts as one launch, with its epilogue as on
Hopper, though cuBLASLt may use more.

The total is set against a lower bound, in which every product and attention reads its operands and
writes its results once, biases and GELU cost nothing, and the residual stream is f32. With
S = tokens x d_model, a layer then moves 192 S bytes:

                                            forward             backward
    two norms, with residual and dropout    2 x (6 in, 6 out)   2 x (10 in, 6 out)
    four products                           8 + 4 + 10 + 10     32 for inputs, 32 for weights
    GELU's input, kept                      8                   8
    attention                               6 in, 2 out         10 in, 6 out

The lookup, last norm, head and embedding gradient add 34 S. A logit is written, turned into its
gradient, and read twice: 10 bytes. A matrix entry is read by two products (4), has its gradient
written and read for the norm (8), and is updated by AdamW (28) with its working copy (2): 42 bytes.
"""

import math
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from harness import parser_with_meshc

BATCH, LENGTH, LAYERS, WIDTH, VOCAB = 16, 1024, 12, 768, 50304
TOKENS = BATCH * LENGTH

TENSOR = re.compile(r"!named\.tensor<(?:i|b?f)(\d+)\[(.*?)\]>")
KERNEL = re.compile(r"^    loop\.kernel @(\w+) .*?^    }", re.MULTILINE | re.DOTALL)
STEP = re.compile(r"^    named\.function @step .*?^    }", re.MULTILINE | re.DOTALL)
CALL = re.compile(
    r"= (loop\.launch|loop\.copy|named\.(?:\w*einsum|scatter|\w*attention\w*)) (?:@(\w+))?"
)
OP = re.compile(r"= \w+\.(\w+) ")
IDLE = {"input", "read", "reshape", "scalar", "scan", "scratch", "slice"}
SCAN = re.compile(r"= named\.scan (\w+) .*?size = (\d+)")
# A kernel with no other op only moves entries or changes their type.
MOVES = {"loop.kernel", "loop.load", "loop.store", "arith.extf", "arith.truncf"}
JOINS = {"arith.constant", "arith.cmpi", "arith.andi", "arith.select"}


@dataclass(frozen=True)
class Tensor:
    bits: int
    sizes: dict[str, int]

    @property
    def bytes(self) -> int:
        return math.prod(self.sizes.values()) * math.ceil(self.bits / 8)


@dataclass(frozen=True)
class Call:
    kind: str
    in_layer: bool
    runs: int
    operands: list[Tensor]
    results: list[Tensor]

    @property
    def launches(self) -> int:
        return 2 if self.kind.endswith("attention_gradient") else 1

    @property
    def bytes(self) -> int:
        if self.kind == "scatter":
            updates, ids, _ = self.operands
            return 3 * updates.bytes + ids.bytes  # it reads and writes the rows that it adds to
        once = sum(tensor.bytes for tensor in self.operands + self.results)
        if self.launches == 1:
            return once
        # Of the workspace, one kernel writes a float for each query, and the other reads it.
        d_out, _, lse, *others, workspace = self.operands
        again = sum(tensor.bytes for tensor in [d_out, lse, *others])
        return once + again - workspace.bytes + 2 * lse.bytes


def tensors(text: str) -> list[Tensor]:
    return [
        Tensor(int(bits), {name: int(size) for name, size in re.findall(r"(\w+)=(\d+)", dims)})
        for bits, dims in TENSOR.findall(text)
    ]


def parse(program: str) -> list[Call]:
    movers = {
        kernel[1]
        for kernel in KERNEL.finditer(program)
        if set(re.findall(r"\b(?:loop|arith|math)\.\w+", kernel[0])) <= MOVES | JOINS
    }
    calls = []
    [step] = STEP.findall(program)
    loop, turns = "", 1
    for line in step.splitlines():
        if scan := SCAN.search(line):
            loop, turns = scan[1], int(scan[2])
        elif not line.lstrip().startswith("^") and not line.startswith(" " * 8):
            loop, turns = "", 1
        if call := CALL.search(line):
            operands, _, results = line.partition(" -> ")
            moves = call[1] == "loop.copy" or call[2] in movers
            kind = "move" if moves else call[1].split(".")[1]
            read, written = tensors(operands), tensors(results or operands)
            calls.append(Call(kind, loop == "layers", turns, read, written))
        elif (other := OP.search(line)) and other[1] not in IDLE:
            sys.exit(f"error: the traffic of {other[1]} is unknown")
    return calls


def floor_bytes() -> int:
    stream, logits = TOKENS * WIDTH, TOKENS * VOCAB
    matrices = 12 * LAYERS * WIDTH**2 + VOCAB * WIDTH
    return (192 * LAYERS + 34) * stream + 10 * logits + 42 * matrices


def schedule(meshc: Path, dropout: float) -> str:
    sizes = f"batch={BATCH},length={LENGTH},vocab={VOCAB},dropout={dropout}"
    command = [str(meshc), "build", "gpt2", "--set", sizes, "--precision", "bf16"]
    command += ["--target", "cuda", "--emit", "schedule"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def report(calls: list[Call]) -> bool:
    launches, moved = Counter[str](), Counter[str]()
    for call in calls:
        launches[call.kind] += call.runs * call.launches
        moved[call.kind] += call.runs * call.bytes
    for kind, count in moved.most_common():
        print(f"  {kind:<27}{launches[kind]:>4} launches{count / 1e9:>7.2f} GB")

    per_layer = sum(call.launches for call in calls if call.in_layer)
    ratio = moved.total() / floor_bytes()
    copies = sum(call.kind == "move" and "batch" in call.results[0].sizes for call in calls)
    squares = sum(
        list(tensor.sizes.values()).count(LENGTH) > 1 for call in calls for tensor in call.results
    )
    logits = sum(
        math.prod(tensor.sizes.values()) >= TOKENS * VOCAB
        for call in calls
        for tensor in call.results
    )
    print(f"  {'the step':<27}{launches.total():>4} launches{moved.total() / 1e9:>7.2f} GB")
    print(f"  launches in a layer, forward and backward: {per_layer} (at most 32)")
    print(f"  bytes over the floor of {floor_bytes() / 1e9:.2f} GB: {ratio:.3f} (at most 1.1)")
    print(f"  calls that only transpose, cast or copy an activation: {copies}")
    print(f"  tensors of length x length: {squares}")
    print(f"  tensors of tokens x vocabulary: {logits}")
    return per_layer <= 32 and ratio <= 1.1 and copies == squares == logits == 0


def main() -> None:
    meshc = parser_with_meshc(__doc__).parse_args().meshc
    within_limits = True
    for dropout in (0.1, 0):
        print(f"dropout {dropout}")
        within_limits &= report(parse(schedule(meshc, dropout)))
    sys.exit(0 if within_limits else "error: the step is over a limit")


if __name__ == "__main__":
    main()
