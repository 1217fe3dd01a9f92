"""A crash of meshc itself is reported as any other fault is."""

import json
import signal
from xml.etree import ElementTree

import pytest
from support.commands import meshc, write_model
from support.reports import sole

# A model runs in a child of the process that compiles it.
STRIKES_THE_COMPILER = """
  extern int kill(int, int) __asm__("kill"), getppid() __asm__("getppid");
  kill(getppid(), m.integer("signal", 0));
  m.minimize(m.parameter("w", {}, ones()));"""


@pytest.fixture(scope="module")
def struck_by(tmp_path_factory):
    model = write_model(tmp_path_factory.mktemp("crash") / "strikes.cc", STRIKES_THE_COMPILER)
    return lambda cause, command, *flags, status=1: meshc(
        command, model, "--set", f"signal={cause.value}", *flags, status=status
    )


def test_a_signal_is_a_diagnostic(struck_by):
    report = json.loads(struck_by(signal.SIGILL, "check", "--format", "json").stdout)
    assert sole(report, "internal-error")["message"] == "meshc crashed: Illegal instruction"


def test_being_killed_names_the_memory(struck_by):
    suites = ElementTree.fromstring(struck_by(signal.SIGKILL, "check", "--format", "junit").stdout)
    [failure] = suites.iter("failure")
    assert failure.get("type") == "internal-error"
    assert "out of memory" in failure.get("message")


def test_an_abort_is_reported_as_text(struck_by):
    assert "meshc crashed: Aborted" in struck_by(signal.SIGABRT, "verify").stderr


def test_an_interruption_is_no_crash(struck_by):
    assert "crashed" not in struck_by(signal.SIGTERM, "check", status=-signal.SIGTERM).stderr
