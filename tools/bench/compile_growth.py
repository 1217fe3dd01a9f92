#!/usr/bin/env python3
"""Measures how `meshc check` and `meshc build` grow when a model is made ten times as long.

Times are CPU seconds of meshc and the compilers that it starts, so other work on the machine
disturbs them little. Exits with 1 if time or memory grows more than LIMIT times.
"""

import argparse
import itertools
import os
import sys
import tempfile
from pathlib import Path

from harness import measure, parser_with_meshc, positive

LIMIT = 15

# Each repeats its part `n` times.
MODELS = {
    "layers": """
      for (int64_t i = 0; i < n; ++i) {
        Tensor up = m.parameter("up" + std::to_string(i), {d, f}, normal(0.1));
        Tensor down = m.parameter("down" + std::to_string(i), {d, f}, normal(0.1));
        x = x + contract(tanh(contract(x, up, d)), down, f);
      }""",
    "parameters": """
      for (int64_t i = 0; i < n; ++i) {
        x = tanh(x * m.parameter("w" + std::to_string(i), {d}, ones()));
      }
      x = x * m.parameter("last", {f}, ones());""",
    "stacked": """
      x = m.stack(Dim{"layers", 2}, x, [&](Tensor h) {
        for (int64_t i = 0; i < n; ++i) {
          Tensor w = m.parameter("w" + std::to_string(i), {d, f}, normal(0.1));
          h = h + contract(tanh(contract(h, w, d)), w, f);
        }
        return h;
      });""",
}
SOURCE = """#include <meshc/meshc.h>
using namespace meshc;
MESHC_MODEL(growth, Model& m) {{
  Dim batch = m.dim("batch", 8), d{{"d", 8}}, f{{"f", 8}};
  const int64_t n = m.integer("n", 1);
  Tensor x = m.input("x", {{batch, d}});
  {}
  m.minimize(mean(square(x)));
}}
"""
LAYOUT = ["--mesh", "x:2,y:2", "--layout", "batch:x,f:y"]
STRATEGIES = {"zero": ["--zero", "3"], "microbatches": ["--microbatches", "2"]}


def parse_arguments() -> argparse.Namespace:
    parser = parser_with_meshc(__doc__)
    parser.add_argument("--size", type=positive, default=100, help="the shorter n (default: 100)")
    for flag, choices in [
        ("--commands", ["check", "build"]),
        ("--models", list(MODELS)),
        ("--strategies", list(STRATEGIES)),
    ]:
        parser.add_argument(flag, nargs="+", choices=choices, default=choices, help="default: all")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    os.environ.pop("MESHC_CACHE_DIR", None)
    print(f"From n = {args.size} to n = {10 * args.size}")
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "growth.cc"
        for model, verb, strategy in itertools.product(args.models, args.commands, args.strategies):
            source.write_text(SOURCE.format(MODELS[model]))
            command = [str(args.meshc), verb, str(source), *LAYOUT, *STRATEGIES[strategy]]
            if verb == "build":
                command += ["-o", str(Path(folder) / "train")]
            short, long = (measure([*command, "--set", f"n={k * args.size}"]) for k in (1, 10))
            time, memory = long.cpu_seconds / short.cpu_seconds, long.mebibytes / short.mebibytes
            worst = max(worst, time, memory)
            print(
                f"{model:<11}{verb:<6}{strategy:<13}"
                f"{short.cpu_seconds:6.2f} s to {long.cpu_seconds:6.2f} s ({time:4.1f} times)  "
                f"{short.mebibytes:4.0f} MiB to {long.mebibytes:4.0f} MiB ({memory:3.1f} times)",
                flush=True,
            )
    if worst > LIMIT:
        sys.exit(f"error: a cost grows {worst:.1f} times; the limit is {LIMIT}")


if __name__ == "__main__":
    main()
