"""Under a bare LD_PRELOAD, later findings are printed without reading the earlier ones again."""

import signal

from program_runner import Setup, run_command

COUNT = 40
HEADLINE = "gpuguard: out-of-bounds write"


def run(build, **variables):
    command = [str(build / "programs/sim/many_findings"), "bug", str(COUNT)]
    return run_command(build, Setup("sim", "shim", "preload"), command, variables=variables)


def test_each_is_printed_once_and_written(build):
    outcome = run(build)
    assert outcome.status == 86
    assert outcome.stderr.count(HEADLINE) == COUNT
    assert [finding["count"] for finding in outcome.findings] == [2] * COUNT


def test_a_killed_process_has_printed_all_and_written_most(build):
    outcome = run(build, KILL_AT_END="1")
    assert outcome.status == -signal.SIGKILL
    assert outcome.stderr.count(HEADLINE) == COUNT
    assert len(outcome.findings) >= COUNT * 4 // 5
