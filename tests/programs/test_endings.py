"""However a process ends, no launch passes unchecked."""

import signal

import pytest
from program_runner import Setup, run_command

WAITS = [
    "stream",
    "device",
    "query",
    "event",
    "event_query",
    "event_in_other_stream",
    "timed_span",
    "download",
    "upload",
    "legacy",
    "after_legacy",
    "pointer_table",
    "declared",
    "other_thread_device",
    "other_thread_download",
]

pytestmark = pytest.mark.parametrize("target", ["sim", pytest.param("gpu", marks=pytest.mark.gpu)])


def run(build, target, program, side, variant, start="run", **variables):
    command = [str(build / "programs" / target / program), side, variant]
    return run_command(build, Setup(target, "shim", start, "fast"), command, variables=variables)


def verdict(outcome):
    return outcome.status, [finding["kind"] for finding in outcome.findings]


@pytest.mark.parametrize("wait", WAITS)
def test_a_finding_is_on_disk_once_the_program_has_waited(build, target, wait):
    outcome = run(build, target, "ended_after_wait", "bug", wait, ENDING="kill")
    assert verdict(outcome) == (86, ["out-of-bounds"]), outcome.stderr


@pytest.mark.parametrize("wait", ["query", "timed_span", "other_thread_download"])
def test_a_correct_program_is_only_killed(build, target, wait):
    outcome = run(build, target, "ended_after_wait", "twin", wait, ENDING="kill")
    assert outcome.findings == []
    assert outcome.status in (-signal.SIGKILL, 128 + signal.SIGKILL), outcome.stderr


@pytest.mark.parametrize(("variant", "ending"), [("no_wait", "exec"), ("other_thread", "exit")])
def test_launches_that_nothing_waited_for_are_checked(build, target, variant, ending):
    for side, expected in ("bug", (86, ["out-of-bounds"])), ("twin", (0, [])):
        outcome = run(build, target, "ended_after_wait", side, variant, ENDING=ending)
        assert verdict(outcome) == expected, outcome.stderr


@pytest.mark.parametrize("ending", ["abort", "assert"])
def test_an_abort_waits_for_the_report_of_a_fault(build, target, ending):
    for side, kinds in ("bug", ["out-of-bounds"]), ("twin", []):
        outcome = run(
            build,
            target,
            "aborted_by_another_thread",
            side,
            "",
            "preload",
            ENDING=ending,
            GPUGUARD_GPU_DUMP="off",
            GPUGUARD_EXPLAIN="no",
        )
        assert verdict(outcome) == (-signal.SIGABRT, kinds), outcome.stderr
        assert ("the bystander has error 0" in outcome.stderr) == (side == "twin")


@pytest.mark.parametrize("start", ["run", "preload"])
def test_a_launch_that_never_runs_leaves_the_check_incomplete(build, target, start):
    outcome = run(build, target, "running_at_reset", "bug", "stuck", start)
    assert verdict(outcome) == (125, [])
    assert "had not finished" in " ".join(outcome.stderr.split())


def test_a_stream_that_is_stuck_after_its_last_launch_does_not(build, target):
    outcome = run(build, target, "running_at_reset", "twin", "stuck_after_last_launch")
    assert verdict(outcome) == (0, []), outcome.stderr
