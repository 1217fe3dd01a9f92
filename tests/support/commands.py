"""Runs meshc as a user does. Arguments are strings, numbers or paths, and no shell reads them."""

import json
import shlex
import subprocess
from pathlib import Path

from support.paths import MESHC

# Only a hang takes this long.
DEADLINE_SECONDS = 900


def run(*command, status=0, **options) -> subprocess.CompletedProcess[str]:
    """Fails the test unless the command exits with `status`; None accepts any."""
    words = [str(word) for word in command]
    result = subprocess.run(
        words, capture_output=True, text=True, timeout=DEADLINE_SECONDS, check=False, **options
    )
    if status is not None and result.returncode != status:
        raise AssertionError(
            f"exit status {result.returncode}, not {status}: {shlex.join(words)}\n"
            f"{result.stdout}{result.stderr}"
        )
    return result


def meshc(*args, status=0, **options) -> subprocess.CompletedProcess[str]:
    return run(MESHC, *args, status=status, **options)


def check(model, *args, status=0) -> dict:
    """The JSON report of `meshc check`."""
    return json.loads(meshc("check", model, *args, "--format", "json", status=status).stdout)


def build(model, executable: Path, *args) -> Path:
    meshc("build", model, *args, "-o", executable)
    return executable


def write_model(path: Path, body: str) -> Path:
    """A model named after its file. The first line of `body` is line 4."""
    path.write_text(
        "#include <meshc/meshc.h>\n"
        "using namespace meshc;\n"
        f"MESHC_MODEL({path.stem}, Model& m) {{\n{body}\n}}\n"
    )
    return path
