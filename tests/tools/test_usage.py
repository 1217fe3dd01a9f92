"""Wrong usage exits with status 2, before any work."""

import re
import subprocess
from pathlib import Path

import pytest
from support.commands import meshc
from support.paths import MESHC, ROOT


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("", "the commands are check, build, verify, plan"),
        ("chekc gpt2", "chekc"),
        ("check", "model"),
        ("check gpt2 --msh batch:2", "--msh"),
        ("check gpt2 --mesh", "--mesh"),
        ("check gpt2 --devices 0", "--devices"),
        ("check gpt2 --devices 0x8", "'0x8' is not a whole number"),
        (f"check gpt2 --devices {10**20}", str(10**20)),
        ("check gpt2 --devices eight", "--devices"),
        ("check gpt2 --devices 8 --model-parallelism 0", "--model-parallelism"),
        ("check gpt2 --model-parallelism 2", "--devices"),
        ("check gpt2 --set batch", "NAME=VALUE"),
        ("check gpt2 --format yaml", "yaml"),
        ("check gpt2 --optimizer lion", "lion"),
        ("check gpt2 --precision f8", "f8"),
        ("check gpt2 --arch sm_90", "--arch"),
        ("check gpt2 --target cuda --arch sm_9", "sm_90"),
        ("check gpt2 --memory-limit 80G", "--memory-limit"),
        ("check gpt2 --memory-limit=-1", "--memory-limit"),
        ("check gpt2 --memory-limit=", "--memory-limit"),
        ("check gpt2 --memory-limit 1e30", "--memory-limit"),
        ("build gpt2", "-o"),
        ("build gpt2 --emit assembly", "partition"),
        ("build gpt2 --emit bundle -o job", "--target cuda"),
        ("build layouts.toml -o train", "manifest"),
        ("build gpt2 --emit fuse --depfile train.d", "--output"),
        ("build gpt2 -o train --depfile ./train", "one file"),
        ("layout --mesh x:2", "--shape"),
        ("layout --shape a:2 --strict", "--strict"),
    ],
)
def test_wrong_usage(tmp_path, arguments, named):
    result = meshc(*arguments.split(), status=2, cwd=tmp_path)
    assert result.stderr.startswith("meshc: error: ")
    assert named in result.stderr
    assert result.stdout == ""
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("command", "option"),
    [("", "layout"), ("check", "--strict"), ("build", "--emit"), ("layout", "--shape")],
)
def test_help(command, option):
    result = meshc(*command.split(), "--help")
    assert option in result.stdout
    assert result.stderr == ""


@pytest.mark.parametrize("command", ["check", "build", "verify", "plan", "report", "layout"])
def test_the_examples_in_the_help_run(command, tmp_path):
    examples = meshc(command, "--help").stdout.split("Examples:\n")[1].strip().splitlines()
    assert examples[0] in meshc("--help").stdout
    for example in examples:
        assert example.split()[:2] == ["meshc", command]
        meshc(*example.split()[1:], cwd=tmp_path)


def test_values_may_have_leading_zeros_and_capitals():
    model = "check", "gpt2", "--set", "batch=40"
    typed = meshc(*model, "--devices", "010", "--precision", "BF16", "--format", "JSON")
    plain = meshc(*model, "--devices", "10", "--precision", "bf16", "--format", "json")
    assert typed.stdout == plain.stdout


def test_the_version_is_the_projects():
    version = re.search(r"project\(meshc VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert meshc("--version").stdout == f"meshc {version}\n"


def test_a_report_that_cannot_be_written_is_a_failure():
    with Path("/dev/full").open("w") as full:
        result = subprocess.run([MESHC, "check", "gpt2"], stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert b"standard output" in result.stderr
