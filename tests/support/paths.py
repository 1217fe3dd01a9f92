"""Where the checkout keeps what the tests run and read."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MESHC = Path(os.environ.get("MESHC", ROOT / "build/bin/meshc"))
TWO_LAYER = ROOT / "models/examples/two_layer.cc"
CASES = ROOT / "tests/cases"
FIXTURES = ROOT / "tests/fixtures"
GPT2_REFERENCE = FIXTURES / "gpt2"
MESH_TENSORFLOW = FIXTURES / "mesh_tensorflow"
