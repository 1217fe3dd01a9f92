"""MESHC_CACHE_DIR saves compiling, and never serves a stale model."""

import json
import os

from support.commands import meshc, run, write_model

MODEL = """
  #include "size.h"
  m.minimize(sum(m.parameter("w", {{"d", kSize}}, ones())));"""


def test_a_changed_header_is_compiled_and_an_unchanged_model_is_not(tmp_path):
    model = write_model(tmp_path / "sized.cc", MODEL)
    cache = tmp_path / "cache"
    environment = os.environ | {"MESHC_CACHE_DIR": str(cache)}

    def first_loss(size):
        (tmp_path / "size.h").write_text(f"constexpr int kSize = {size};\n")
        meshc("build", model, "-o", tmp_path / "train", env=environment)
        metrics = tmp_path / "metrics"
        run(tmp_path / "train", "--data", "synthetic", "--steps", 1, "--metrics", metrics)
        return json.loads(metrics.read_text())["loss"]

    def entries():
        return {entry.name: entry.stat().st_mtime_ns for entry in cache.iterdir()}

    assert [first_loss(3), first_loss(5)] == [3, 5]
    stored = entries()
    assert len(stored) == 5
    assert first_loss(3) == 3
    assert entries() == stored
