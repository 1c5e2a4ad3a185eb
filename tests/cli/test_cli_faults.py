"""A fault is recorded and announced before its GPU core dump, and stays one finding."""

import functools
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from cli_records import Record, checksum, is_stalled, overrun, withdrawal
from cli_support import worker

ANNOUNCED = r"gpuguard: process (\d+) has faulted \(out-of-bounds write in kernel .*\); waiting"
ENDLESS_DUMP = {"SIMCUDA_DUMPS": "1", "SIMCUDA_DUMP_MS": "600000"}
QUICK_DUMP = {"SIMCUDA_DUMPS": "1"}


def start(shell, how, command, env, **options):
    """Starts a command under `gpuguard run` or a bare LD_PRELOAD, and keeps its run."""
    options = {"json": "out.json", "run_dir": "runs"} | options
    env = shell.simulated(**env) | {f"GPUGUARD_{k.upper()}": v for k, v in options.items()}
    if how == "run":
        command = [shell.program, "run", "--", *command]
    else:
        env["LD_PRELOAD"] = str(shell.build / "lib/libgpuguard.so")
    # A suite that runs in the background inherits an ignored SIGINT.
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(command, preexec_fn=heed, **shell.settings(env))


def finish(process):
    stderr = process.communicate(timeout=120)[1]
    return process.returncode, stderr


@pytest.fixture
def faulty(shell):
    return shell.sim_program("into_neighbour", "bug")


@pytest.mark.parametrize("mode", ["sync", "fast"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_eight_processes_killed_while_they_wait_for_their_dumps(shell, faulty, mode, number):
    script = 'for i in 1 2 3 4 5 6 7 8; do "$@" & done; wait'
    process = start(shell, "run", ["sh", "-c", script, "sh", *faulty], ENDLESS_DUMP, mode=mode)
    pids = {int(re.match(ANNOUNCED, process.stderr.readline())[1]) for _ in range(8)}
    for pid in pids:
        os.kill(pid, number)
    status, printed = finish(process)
    assert status == 86
    assert printed.count("gpuguard: out-of-bounds write in kernel") == 1
    assert "ended before the driver had written its GPU core dump" in printed
    live = shell.json()
    assert shell.report("runs").returncode == 86
    for report in (live, shell.json()):
        (finding,) = report["findings"]
        assert (finding["count"], {each["pid"] for each in finding["occurrences"]}) == (8, pids)


@pytest.mark.parametrize("mode", ["sync", "fast"])
@pytest.mark.parametrize(("ending", "status"), [("true", 125), ("exit 3", 3)])
def test_worker_killed_before_its_fault_shows(shell, faulty, mode, ending, status):
    command = ["sh", "-c", f'"$@" & echo $!; wait; {ending}', "sh", *faulty]
    process = start(shell, "run", command, ENDLESS_DUMP | {"SIMCUDA_FAULT_QUEUE": "0"}, mode=mode)
    pid, deadline = int(process.stdout.readline()), time.monotonic() + 60
    while not any(map(is_stalled, shell.directory.glob("runs/*/*.rec"))):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    os.kill(pid, signal.SIGKILL)
    ended, printed = finish(process)
    assert ended == status
    assert f"Process {pid} was killed while its GPU was making no progress" in printed
    assert shell.report("runs").returncode == 125


def test_bare_preload_has_written_its_result_before_the_dump(shell, faulty):
    process = start(shell, "preload", faulty, ENDLESS_DUMP)
    assert re.match(ANNOUNCED, process.stderr.readline())
    process.kill()
    finish(process)
    assert shell.json()["exit_status"] == 86
    assert shell.report("runs").returncode == 86
    assert len(shell.kernels()) == 1


@pytest.mark.parametrize("how", ["run", "preload"])
@pytest.mark.parametrize("halt", ["no", "yes"])
def test_the_dump_completes_the_finding(shell, faulty, how, halt):
    status, printed = finish(start(shell, how, faulty, QUICK_DUMP, halt_on_error=halt))
    assert status == 86
    assert len(re.findall(ANNOUNCED, printed)) == printed.count("gpuguard: out-of-bounds") == 1
    (finding,) = shell.json()["findings"]
    assert finding["count"] == 1
    assert "not a GPU core dump" in finding["notes"][0], "the simulated dump was read"
    shell.report("runs")
    assert shell.json()["findings"] == [finding]


@pytest.mark.parametrize("how", ["run", "preload"])
def test_suppressed_fault_is_not_announced(shell, faulty, how):
    shell.write("supp", "[known]\nkind = out-of-bounds\n")
    status, printed = finish(start(shell, how, faulty, QUICK_DUMP, suppressions="supp"))
    assert (status, "has faulted" in printed) == (1, False)
    assert [each["count"] for each in shell.json()["suppressed"]] == [1]


@pytest.mark.parametrize("how", ["run", "preload"])
def test_false_alarm_is_withdrawn(shell, how):
    command = shell.sim_program("false_alarm", "twin")
    status, printed = finish(start(shell, how, command, QUICK_DUMP, halt_on_error="yes"))
    assert (status, shell.kernels()) == (0, [])
    assert "has faulted" in printed
    assert "false alarm" in printed
    assert shell.report("runs").returncode == 0


def test_only_the_whole_finding_is_held_against_the_suppressions(shell):
    shell.write("supp", "[known]\nkernel = sharpen\n")
    first, last = "overrun(dump='', preliminary=True)", "overrun(kernel='sharpen', dump='')"
    command = worker(f"r = Record(); r.add({first}); time.sleep(0.6); r.add({last})")
    assert shell.run(command, "--suppressions=supp", "--halt-on-error").returncode == 0


def test_repeat_of_a_reported_finding_is_not_announced(shell):
    frames = "overrun(1) + overrun(2, preliminary=True) + overrun(2)"
    done = shell.run(worker(f"Record().add({frames})"))
    assert (done.returncode, "gpuguard: process" in done.stderr) == (86, False)


def test_other_findings_leave_a_preliminary_one_standing(shell):
    early = overrun(1, "a", dump="", preliminary=True)
    Record(shell.directory / "runs").add(early + overrun(2, "b") + withdrawal(7))
    assert shell.report("runs").returncode == 86
    assert shell.kernels() == ["a", "b"]


@pytest.mark.parametrize(
    ("side", "variant", "status"),
    [("bug", "crash", 86), ("bug", "handler", 86), ("twin", "handler", 0)],
)
def test_verdict_needs_no_malloc_in_a_signal_handler(shell, side, variant, status):
    command = shell.sim_program("signal_in_malloc", side, variant)
    ended, printed = finish(start(shell, "preload", command, QUICK_DUMP))
    assert (ended, shell.json()["exit_status"]) == (status, status)
    assert "; watched 1 launch, " in printed


def await_running_file(shell):
    while not (found := list(shell.directory.glob("runs/*/*.running"))):
        time.sleep(0.02)
    return int(found[0].name.split("-")[0])


@pytest.mark.parametrize(
    ("how", "mode", "number"),
    [
        ("run", "sync", signal.SIGKILL),
        ("run", "fast", signal.SIGTERM),
        ("preload", "sync", signal.SIGINT),
    ],
)
def test_a_hang_is_named_when_the_process_is_ended(shell, how, mode, number):
    process = start(shell, how, shell.sim_program("long_kernel", "twin", "600000"), {}, mode=mode)
    pid = await_running_file(shell)
    while how == "preload" and not is_listened_to(shell):
        time.sleep(0.02)
    os.kill(process.pid if number == signal.SIGTERM else pid, number)
    status, printed = finish(process)
    assert status == (128 + number if how == "run" else -number)
    for text in (printed, shell.report("runs").stderr):
        assert len(re.findall(r"kernel dawdle\(int\) has not finished after \d+\.\d s", text)) == 1
        assert "long_kernel.cu:12" in text
    (running,) = shell.json()["running"]
    assert (running["pid"], running["seconds"] >= 1) == (pid, True)


@pytest.mark.parametrize("mode", ["sync", "fast"])
@pytest.mark.parametrize(
    ("variant", "lines"),
    [
        ("event", ["first"]),
        ("through_third", ["first"]),
        ("legacy", ["first"]),
        ("unordered", ["first", "second"]),
        ("waits_later", ["first", "second"]),
        ("recorded_again", ["first", "second"]),
    ],
)
def test_a_kernel_that_only_waits_for_the_hang_is_not_named(shell, mode, variant, lines):
    command = shell.sim_program("behind_long_kernel", "twin", variant)
    process = start(shell, "run", command, {"HANG": "1"}, mode=mode)
    pid = int(process.stdout.readline())
    os.kill(pid, signal.SIGKILL)
    finish(process)
    named = {"first": [1, 1, 1], "second": [2, 1, 1]}
    grids = [each["kernel"]["grid"] for each in shell.json()["running"]]
    assert sorted(grids) == [named[line] for line in lines]


def is_listened_to(shell):
    (record,) = shell.directory.glob("runs/*/*.rec")
    return f"gpuguard-reporter-{checksum(bytes(record)):x}" in Path("/proc/net/unix").read_text()


def test_a_long_kernel_that_finishes_is_no_hang(shell):
    status, printed = finish(
        start(shell, "run", shell.sim_program("long_kernel", "twin", "1500"), {})
    )
    assert (status, shell.json()["running"], printed.count("\n")) == (0, [], 1)


def test_the_report_comes_before_the_programs_own_words(shell):
    """The runner is stopped until the finding is on disk."""
    script = 'kill -STOP $PPID; "$@" >&2 & until grep -qs cuMemFree runs/*/*.rec; do :; done'
    command = ["sh", "-c", f"{script}; kill -CONT $PPID; wait", "sh"]
    _, printed = finish(start(shell, "run", command + shell.sim_program("double_free", "bug"), {}))
    assert printed.index("  in process") < printed.index("error 1 at line")
