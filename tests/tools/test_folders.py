"""meshc_folder, which holds each folder's includes to the table in its CMakeLists.txt."""

import subprocess

from support.paths import ROOT

LOWER_FIRST = "meshc_folder(runtime/lower)\nmeshc_folder(runtime/upper USES runtime/lower)"


def build(root, table, lower=""):
    """A project of two headers, in which the upper includes the lower."""
    (root / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(folders LANGUAGES NONE)\n"
        f'include("{ROOT}/tools/cmake/folders.cmake")\n{table}\n'
    )
    for name, text in ("lower", lower), ("upper", '#include "runtime/lower/lower.h"'):
        (root / "runtime" / name).mkdir(parents=True, exist_ok=True)
        (root / "runtime" / name / f"{name}.h").write_text(text + "\n")
    command = "cmake -S . -B build -G Ninja && cmake --build build"
    result = subprocess.run(
        ["sh", "-c", command], cwd=root, capture_output=True, text=True, check=False
    )
    return result.returncode, " ".join((result.stdout + result.stderr).split())


def test_an_include_against_the_table_fails_the_build(tmp_path):
    status, output = build(tmp_path, LOWER_FIRST)
    assert status == 0, output
    status, output = build(tmp_path, LOWER_FIRST, lower='#include "runtime/upper/upper.h"')
    assert status != 0
    assert "runtime/lower does not use runtime/upper" in output


def test_a_loop_cannot_be_declared(tmp_path):
    loop = LOWER_FIRST.replace("(runtime/lower)", "(runtime/lower USES runtime/upper)")
    status, output = build(tmp_path, loop)
    assert status != 0
    assert "runtime/lower uses runtime/upper, which must be declared before it" in output
