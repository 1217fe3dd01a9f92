"""An installed tree, once moved, serves a project outside the checkout."""

import json
import os
import re
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.commands import meshc, run
from support.manual import write_files
from support.paths import MESHC, ROOT

BUILD = MESHC.parents[1]
MODEL = """
#include <meshc/meshc.h>
#include "my sizes.h"
using namespace meshc;

MESHC_MODEL(mine, Model& m) {
  Dim batch = m.dim("batch", 64), io = m.dim("io", 2), hidden = m.dim("hidden", 8);
  Tensor x = m.input("x", {batch, io});
  Tensor w = m.parameter("w", {io, hidden}, filled(kStart));
  m.minimize(mean(square(einsum(x, w, {batch, hidden}))));
}
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


def configure(folder, prefix, lists, generator="Ninja", status=0):
    (folder / "model.cc").write_text(MODEL)
    (folder / "my sizes.h").write_text("constexpr double kStart = 1;\n")
    (folder / "CMakeLists.txt").write_text(lists)
    found = f"-DCMAKE_PREFIX_PATH={prefix}"
    return run("cmake", "-S", folder, "-B", folder / "build", "-G", generator, found, status=status)


def manual_example() -> str:
    page = (ROOT / "docs/guides/installing.md").read_text()
    return re.search(r"```cmake\n(.*?)```", page, re.DOTALL)[1]


def first_loss(folder) -> float:
    data, metrics = folder / "rows.parquet", folder / "metrics.jsonl"
    metrics.unlink(missing_ok=True)
    pq.write_table(pa.table({"x": [[1.0, 2.0]] * 64}), data)
    run(folder / "build/train", "--data", data, "--steps", 1, "--metrics", metrics)
    return json.loads(metrics.read_text())["loss"]


def test_nothing_installed_leads_back_to_the_checkout(prefix):
    assert not [path for path in prefix.rglob("*") if path.is_symlink()]
    for path in [*prefix.glob("bin/*"), *prefix.glob("lib/*.so")]:
        loaded = run("ldd", path).stdout
        assert str(ROOT) not in loaded
        assert "not found" not in loaded
    for path in prefix.glob("lib/cmake/meshc/*"):
        assert str(ROOT) not in path.read_text()


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_the_manuals_project_trains_and_follows_its_headers(prefix, tmp_path, generator):
    configure(tmp_path, prefix, manual_example(), generator)
    build = ["cmake", "--build", tmp_path / "build", "--target", "train"]
    run(*build)
    assert first_loss(tmp_path) == pytest.approx((1 + 2) ** 2)
    assert "with meshc" not in run(*build).stdout
    (tmp_path / "my sizes.h").write_text("constexpr double kStart = 2;\n")
    run(*build)
    assert first_loss(tmp_path) == pytest.approx((2 + 4) ** 2)
    run("ctest", "--test-dir", tmp_path / "build", "--no-tests=error")


def test_layout_tests_pass_their_keywords_on(prefix, tmp_path):
    cases = {
        'MESH "rows:2;cols:2" LAYOUT batch:rows hidden:cols SET batch=6 io=3': "rows:2,cols:2",
        'MESH "" LAYOUT ""': "one device",
        "MESH rows:3 LAYOUT batch:rows": "error[not-divisible]",
        "MESH rows:2 LAYOUT bacth:rows OPTIONS --strict": "error[unused-rule]",
        "MEMORY_LIMIT 64": "error[memory-limit]",
    }
    tests = [f"meshc_add_layout_test(case{i} model.cc {case})\n" for i, case in enumerate(cases)]
    configure(tmp_path, prefix, manual_example() + "".join(tests))
    for i, expected in enumerate(cases.values()):
        result = run("ctest", "--test-dir", tmp_path / "build", "-V", "-R", f"case{i}", status=None)
        assert expected in result.stdout
        assert (result.returncode != 0) == expected.startswith("error")


def test_an_unknown_keyword_is_refused(prefix, tmp_path):
    lists = manual_example() + "meshc_add_executable(other model.cc MESHES rows:2)"
    assert "MESHES" in configure(tmp_path, prefix, lists, status=1).stderr


def test_a_program_links_the_compiler(prefix, tmp_path):
    (tmp_path / "fits.cc").write_text(
        "#include <meshc/check.h>\n"
        "int main(int, char** argv) {\n"
        '  return meshc::check({"gpt2", "--devices", argv[1]}).ok() ? 0 : 3;\n'
        "}\n"
    )
    target = "add_executable(fits fits.cc)\ntarget_link_libraries(fits meshc::compiler)\n"
    configure(tmp_path, prefix, manual_example() + target)
    run("cmake", "--build", tmp_path / "build", "--target", "fits")
    run(tmp_path / "build/fits", 8)
    run(tmp_path / "build/fits", 7, status=3)


def test_the_manuals_programs_call_their_libraries(prefix, tmp_path):
    for page in "generation.md", "library.md":
        write_files(ROOT / "docs/guides" / page, tmp_path)

    def output_of(*command, **options):
        return run(*command, cwd=tmp_path, **options).stdout

    output_of(sys.executable, "days.py")
    output_of(prefix / "bin/meshc", "build", "speller.cc", "-o", "train")
    output_of("./train", "--data", "days.txt", "--steps", 200, "--lr", 0.01, "--save", "weights")
    strict = "-DCMAKE_C_FLAGS=-std=c99 -pedantic -Wall -Werror"
    output_of("cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", strict)
    output_of("cmake", "--build", "build")
    assert output_of("build/main").startswith("d\nday Monday Tuesday")
    assert "No such file" in run(tmp_path / "build/main", "absent", status=1).stderr

    for library in tmp_path.glob("build/*/lib*.so"):
        library.rename(tmp_path / library.name)
    variables = os.environ | {"PYTHONPATH": str(prefix / "lib/python3/dist-packages")}
    assert output_of(sys.executable, "main.py", env=variables) == "(-1, 48)\nd\nesday\nesday\n"


def test_a_depfile_does_not_replace_an_input(tmp_path):
    config = tmp_path / "config.json"
    config.write_text("{}")
    options = ["--config", config, "-o", tmp_path / "train", "--depfile", config]
    assert "--depfile" in meshc("build", "gpt2", *options, status=1).stderr
    assert config.read_text() == "{}"


def test_a_depfile_spells_any_header(tmp_path):
    (tmp_path / "it's #1 $.h").write_text("constexpr double kStart = 1;\n")
    (tmp_path / "model.cc").write_text(MODEL.replace("my sizes", "it's #1 $"))
    meshc("build", "model.cc", "--emit", "build", "-o", "ir", "--depfile", "ir.d", cwd=tmp_path)
    assert "/it's\\ \\#1\\ $$.h \\\n" in (tmp_path / "ir.d").read_text()
