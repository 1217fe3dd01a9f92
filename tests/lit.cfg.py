"""Runs the .mlir files under ir/ and passes/. CTest gives the parameters."""

from pathlib import Path

import lit.formats

config.name = "meshc"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = lit_config.params["scratch"]
config.environment["PATH"] = lit_config.params["path"]
