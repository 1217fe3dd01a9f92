"""--trace shows every rank's kernels and collectives under their source lines."""

import json
from collections import Counter
from itertools import pairwise

import pytest
from support.commands import run

from end_to_end.resumable import MODEL, MPIRUN, SQUARE


@pytest.mark.parametrize("launcher", [(), MPIRUN], ids=["alone", "mpirun"])
def test_trace(gpt2, launcher, tmp_path):
    trace, stats = tmp_path / "trace.json", tmp_path / "stats.json"
    flags = "--data", "synthetic", "--steps", 3, "--trace", trace, "--stats", stats
    summary = run(*launcher, gpt2(*MODEL, *SQUARE), *flags).stdout
    assert summary.count("exposed communication") == 1

    events = json.loads(trace.read_text())["traceEvents"]
    ranks = [event["args"]["name"] for event in events if event["name"] == "process_name"]
    assert ranks == [f"rank {r} (batch={r // 2}, model={r % 2})" for r in range(4)]
    spans = [event for event in events if event["ph"] == "X"]
    assert any("gpt2.cc:" in span["name"] for span in spans if span["cat"] == "compute")

    calls = sum(entry["count"] for entry in json.loads(stats.read_text())["collectives"])
    drawn = Counter((span["pid"], span["args"]["step"]) for span in spans if span["tid"] == 1)
    assert drawn == {(rank, step): calls for rank in range(4) for step in (1, 2, 3)}
    for track in {(span["pid"], span["tid"]) for span in spans}:
        times = [(span["ts"], span["dur"]) for span in spans if (span["pid"], span["tid"]) == track]
        assert all(
            round(begin + length, 3) <= after for (begin, length), (after, _) in pairwise(times)
        )
