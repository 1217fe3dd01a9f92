#!/usr/bin/env python3
"""Times `meshc check` on a GPT-2 of 175 billion parameters, and on a user's source file.

The cases take turns, so that a drift in the machine's speed falls on all of them.
"""

import statistics

from harness import ROOT, measure, parser_with_meshc, positive

LARGE = "layers=96,d_model=12288,heads=96,length=2048,vocab=50304,batch=8192"


def large_gpt2(devices: int, *more: str) -> list[str]:
    return ["gpt2", "--set", LARGE, "--devices", str(devices), "--model-parallelism", "8", *more]


FEW, MANY = "175B on 1,024 devices", "175B on 65,536 devices"
# Each has its arguments, and the status that they give.
CASES = {
    FEW: (large_gpt2(1024), 0),
    MANY: (large_gpt2(65536), 0),
    "175B, 2 errors and fixes": (large_gpt2(1024, "--set", "vocab=50257,batch=100"), 1),
    "two_layer.cc": ([str(ROOT / "models/examples/two_layer.cc")], 0),
}


def main() -> None:
    parser = parser_with_meshc(__doc__)
    parser.add_argument("--rounds", type=positive, default=11, help="runs of each (default: 11)")
    args = parser.parse_args()
    check = [str(args.meshc), "check"]
    rounds = [
        {name: measure(check + arguments, status) for name, (arguments, status) in CASES.items()}
        for _ in range(args.rounds)
    ]

    print(f"meshc check, {args.rounds} runs each")
    medians = {}
    for name in CASES:
        seconds = [costs[name].seconds for costs in rounds]
        medians[name] = statistics.median(seconds)
        spread = f"{min(seconds):.3f} to {max(seconds):.3f}"
        peak = max(costs[name].mebibytes for costs in rounds)
        print(f"{name:<26}median {medians[name]:.3f} s  ({spread})  peak {peak:.0f} MiB")
    print(f"65,536 devices take {medians[MANY] / medians[FEW]:.2f} times as long as 1,024")


if __name__ == "__main__":
    main()
