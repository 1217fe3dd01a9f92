"""A network namespace of this process's own, whose loopback can be slowed down."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from training_speed.processes import Failure, output_of

CLONE_NEWUSER, CLONE_NEWNET = 0x10000000, 0x40000000
# One packet of 64 KiB, and half as much again so that a late timer loses no tokens.
BURST_BYTES = 96 << 10
# More than TCP has in flight, so that nothing is dropped.
QUEUE_BYTES = 64 << 20


class Loopback:
    def __init__(self) -> None:
        """Moves this process, which must have one thread, and all that it starts from now on."""
        user, group = os.getuid(), os.getgid()
        if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0:
            raise Failure(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"0 {user} 1")
        Path("/proc/self/gid_map").write_text(f"0 {group} 1")
        os.environ["PATH"] += ":/usr/sbin:/sbin"
        output_of(["ip", "link", "set", "lo", "up"])

    @contextmanager
    def throttled(self, rate: float) -> Iterator[None]:
        """`rate` is in bytes a second, of both directions together."""
        bucket = f"rate {8 * rate:.0f}bit burst {BURST_BYTES} limit {QUEUE_BYTES}"
        output_of([*f"tc qdisc add dev lo root tbf {bucket}".split()])
        try:
            yield
        finally:
            output_of(["tc", "qdisc", "del", "dev", "lo", "root"])

    def carried_bytes(self) -> int:
        lines = Path("/proc/self/net/dev").read_text().splitlines()
        counters = dict(line.strip().split(":") for line in lines if ":" in line)
        return int(counters["lo"].split()[0])
