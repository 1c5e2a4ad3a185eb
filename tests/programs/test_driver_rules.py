"""The rules in tests/sim/check hold on the simulated driver, and on the real one."""

import contextlib
import re

import pytest
from program_catalog import FOLDER
from program_runner import Setup, card, run_command

SOURCES = sorted((FOLDER.parent / "sim" / "check").glob("*.c"))
RULES = [name for path in SOURCES for name in re.findall(r"(?m)^RULE\((\w+)\)", path.read_text())]


def run_rules(build, target, argument):
    command = [str(build / "programs" / "driver_rules"), argument]
    with card(alone=False) if target == "gpu" else contextlib.nullcontext():
        return run_command(build, Setup(target), command, timeout=120)


@pytest.mark.parametrize("target", ["sim", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("rule", RULES)
def test_rule(build, rule, target):
    outcome = run_rules(build, target, rule)
    assert outcome.status == 0, outcome.stderr
    assert f"OK ] {rule}" in outcome.stdout


def test_no_rule_is_left_out(build):
    assert sorted(run_rules(build, "sim", "--list").stdout.split()) == sorted(RULES)
    assert run_rules(build, "sim", "no_such_rule").status == 1
