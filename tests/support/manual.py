"""The examples in the manual's pages."""

import re
from pathlib import Path

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# A block that starts with a file's name is that file, for the commands after it.
FILE_NAME = re.compile(r"(?://|#) (\w+\.\w+)\n")


def write_files(page: Path, folder: Path):
    for _, text in BLOCK.findall(page.read_text()):
        if name := FILE_NAME.match(text):
            (folder / name[1]).write_text(text)
