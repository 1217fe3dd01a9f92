"""Writes the inputs that pt2.cc starts from into the folder that is given."""

import re
import sys
import zipfile
from pathlib import Path

PARTS = "model.json", "weights_config.json", "constants_config.json"
# What no rule reads would take most of the mutations.
UNREAD = rb', "(torch_fn|kind|is_hop_single_tensor_return|layout|index)": ("[^"]*"|\d+|null)'

corpus = Path(sys.argv[1])
for path in (Path(__file__).parents[1] / "fixtures/import").glob("*.pt2"):
    with zipfile.ZipFile(path) as archive:
        names = [name for part in PARTS for name in archive.namelist() if name.endswith(part)]
        parts = re.sub(UNREAD, b"", b"\0".join(map(archive.read, names)))
    if len(parts) < 200_000:
        (corpus / path.stem).write_bytes(parts)
