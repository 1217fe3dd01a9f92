"""The parts of tools/gpu-check. All but torch_step use only the standard library."""

import sys
from pathlib import Path

# A pack has training_speed beside this package, and a checkout has it here.
sys.path.append(str(Path(__file__).resolve().parents[1] / "bench"))
