"""More checks never tell less.

test_programs.py holds each mode that a program names to the program's keys. This holds the
stronger ones to the same keys, so no weaker mode has to run again.
"""

import dataclasses
import re

import pytest
from program_catalog import CASES
from program_checks import check_found_again, check_status
from program_matrix import THOROUGH, is_slow, pick, runs_on
from program_runner import Setup, run_case
from test_programs import keys, verdict  # noqa: F401

SINGLE_CHECKS = ("init", "streams", "races")
RACE_MARKS = {"alloc": "alloc", "launch": "other", "free": "call"}


def stronger_options(case, number):
    """--thorough waits after each launch, so it is stronger than sync mode only. Every fifth
    program also gets one check alone."""
    modes = case.keys.get("modes", "thorough").split(",")
    options = ["--checks=all"]
    if "sync" in modes and "thorough" not in modes:
        options.append("--thorough")
    if number % 5 == 0 and modes != ["fast"] and "--checks" not in case.keys.get("options", ""):
        options.append(f"--checks={SINGLE_CHECKS[number % len(SINGLE_CHECKS)]}")
    return options


def chosen_options(config, case, target, number):
    """The plain build's share is one of the options, for half of the bugs."""
    options = stronger_options(case, number)
    if share := config.getoption("share"):
        wanted = share == "plain" and pick([True, False], case.name, "stronger")
        return [pick(options, case.name, "check")] if wanted and not is_slow(case, target) else []
    return options if config.getoption("matrix") in ("pairs", "full") else []


def marks_of(case, target):
    """`patches_miss` says why the Sanitizer API cannot tell what a checked copy does."""
    reason = case.keys.get("patches_miss")
    known_miss = [pytest.mark.xfail(strict=True, reason=reason)] if reason else []
    return [pytest.mark.gpu, *known_miss] if target == "gpu" else []


def pytest_generate_tests(metafunc):
    runs = [
        pytest.param(
            case,
            Setup(target, *THOROUGH),
            option,
            id=f"{case.name}-{target}-{option.removeprefix('--')}",
            marks=marks_of(case, target),
        )
        for number, case in enumerate(CASES)
        for target in ("sim", "gpu")
        if case.has_bug and runs_on(case, target)
        for option in chosen_options(metafunc.config, case, target, number)
    ]
    metafunc.parametrize(("case", "setup", "option"), runs)


def test_tells_no_less(build, case, setup, option, keys, verdict):  # noqa: F811
    if setup.target == "sim" and re.search("GiB|MemGetInfo", case.source.read_text()):
        # Filling such buffers would take gigabytes of the host's memory.
        option = option.replace("all", "streams,races").replace("init", "streams")
    option += ",nan" * (option.startswith("--checks") and "=nan" in keys.get("options", ""))
    options = f"{keys.get('options', '')} {option}" + " --rewrite=auto" * case.needs_copies
    stronger = dataclasses.replace(case, keys=case.keys | {"thorough.options": options})
    if "thorough.other" in case.keys:  # as a race, the free comes later and the launch earlier
        case = dataclasses.replace(case, marks={RACE_MARKS[m]: n for m, n in case.marks.items()})
    outcome = run_case(build, stronger, setup, "bug")
    verdict(outcome, [*check_status(outcome, 86), *check_found_again(case, setup, outcome, keys)])
