"""How a peer talks to tools/bench/speed.

It prints a greeting. Then for each number on standard input it runs that many steps, and prints a
JSON line for each, as an executable's `--metrics` does.
"""

import json
import resource
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

Batch = TypeVar("Batch")


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def serve(
    version: str, parameters: int, batches: Iterator[Batch], step: Callable[[Batch], float]
) -> None:
    """`step` gives the loss once all its work is done. Making a batch is not timed."""
    print(json.dumps({"version": version, "parameters": parameters}), flush=True)
    for request in sys.stdin:
        # The peak starts again, so that it leaves out what only compiling needed.
        Path("/proc/self/clear_refs").write_text("5")
        for _ in range(int(request)):
            batch = next(batches)
            start = time.perf_counter()
            loss = step(batch)
            seconds = time.perf_counter() - start
            record = {"loss": loss, "step_seconds": seconds, "peak_bytes": peak_bytes()}
            print(json.dumps(record), flush=True)
