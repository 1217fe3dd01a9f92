"""Makes `support` importable from every test folder, and lets all tests share what is compiled."""

import os
import sys
import tempfile

import pytest

pytest.register_assert_rewrite("support", "end_to_end.resumable")


def pytest_configure(config):
    os.environ["MESHC_PYTHON"] = sys.executable  # It has `tokenizers`.
    # Workers inherit the folder.
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory(prefix="meshc-cache-")
        config.add_cleanup(cache.cleanup)
        os.environ["MESHC_CACHE_DIR"] = cache.name
