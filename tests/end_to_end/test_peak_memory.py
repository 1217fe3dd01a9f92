"""The peak that `meshc check` reports is the memory that the system sees an executable take."""

import math
import sys

import pytest
from support.commands import check, run

from end_to_end.resumable import MODEL, SQUARE

MIB = 1 << 20
# Activations are most of the first, and the optimizer's state most of the second.
LARGE = {
    "activations": ("--set", "layers=2,d_model=32,heads=4,vocab=2048,length=64,batch=512"),
    "zero-2": (
        *("--set", "layers=2,d_model=512,heads=4,vocab=256,length=16,batch=8"),
        *(*SQUARE, "--zero", 2, "--microbatches", 2),
    ),
}
# The products' scratch memory lies outside the arena.
SCRATCH = 6 * MIB
# A child's peak starts at its parent's size, so a small process stands between.
MEASURE = """import os, sys
child = os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:])
_, status, usage = os.wait4(child, 0)
print(usage.ru_maxrss * 1024)
sys.exit(status != 0)"""


def resident_bytes(executable) -> int:
    flags = "--data", "synthetic", "--steps", 2, "--threads", 1
    return int(run(sys.executable, "-S", "-c", MEASURE, executable, *flags).stdout)


@pytest.mark.parametrize("name", LARGE)
def test_a_process_grows_by_its_devices_peaks(gpt2, name):
    small, large = (check("gpt2", *flags) for flags in (MODEL, LARGE[name]))
    devices = math.prod(large["mesh"].values())
    promised = devices * large["memory"]["peak"] - small["memory"]["peak"]
    taken = resident_bytes(gpt2(*LARGE[name])) - resident_bytes(gpt2(*MODEL))
    assert promised > 100 * MIB
    assert 0.95 * promised < taken < promised + devices * SCRATCH
