"""The program together with the real library, on the simulated driver."""

import resource
import shlex
import signal

import pytest


def bare(shell, script, **env):
    env = shell.simulated(GPUGUARD_JSON="out.json", **env)
    preload = f"LD_PRELOAD={shell.build}/lib/libgpuguard.so"
    return shell.call("env", preload, "sh", "-c", script, env=env)


def line(shell, name, *arguments):
    return shlex.join(shell.sim_program(name, *arguments))


@pytest.mark.parametrize("program", [("off_by_one_write", "bug"), ("double_free", "bug", "device")])
def test_bare_preload_gives_the_same_result(shell, program):
    def essentials(done):
        (finding,) = shell.json()["findings"]
        report = done.stderr[done.stderr.index(f"gpuguard: {finding['kind']}") :]
        text = [text for text in report.splitlines() if "in process" not in text]
        return done.returncode, text, finding["stack"], shell.json()["coverage"]

    wrapped = essentials(shell.run(shell.sim_program(*program), env=shell.simulated()))
    assert wrapped[0] == 86
    assert essentials(bare(shell, "exec " + line(shell, *program))) == wrapped
    assert not list(shell.temporary.iterdir())


def test_clean_process_does_not_overwrite_its_siblings_findings(shell):
    bug, twin = (line(shell, "off_by_one_write", which) for which in ("bug", "twin"))
    done = bare(shell, f"{bug}; {twin}; true")
    assert len(shell.json()["findings"]) == 1
    assert "Put %p in the name" in done.stderr

    assert bare(shell, f"{twin}; true").returncode == 0
    assert shell.json()["findings"] == [], "a new job replaces the file"


def test_two_processes_findings_both_survive(shell):
    first, second = line(shell, "off_by_one_write", "bug"), line(shell, "double_free", "bug")
    bare(shell, f"{first}; {second}; true")
    reports = [shell.json(path) for path in sorted(shell.directory.glob("out.json*"))]
    assert [report["findings"][0]["kind"] for report in reports] == ["double-free", "out-of-bounds"]


@pytest.mark.parametrize(
    ("option", "note"),
    [
        ("--kernel=blurr", "chose none of the kernels"),
        ("--skip-kernel=*", "chose none of the kernels"),
        ("--thorough-launches=1", "chose nothing"),
        ("--thorough-budget=5", "chose nothing"),
        ("--kernel=blur", None),
    ],
)
def test_an_option_that_checks_less_than_meant_is_noted(shell, option, note):
    done = shell.run(shell.sim_program("over_read", "twin"), option, env=shell.simulated())
    assert done.returncode == 0
    assert [note in text for text in shell.json()["coverage"]["notes"]] == ([True] if note else [])


def test_64_processes_merge(shell):
    script = f"for i in $(seq 64); do RANK=$i {line(shell, 'off_by_one_write', 'bug')} & done; wait"
    assert shell.run(["sh", "-c", script], env=shell.simulated()).returncode == 86
    (finding,) = shell.json()["findings"]
    assert sorted(each["rank"] for each in finding["occurrences"]) == list(range(1, 65))


@pytest.mark.parametrize("room", [1000, 4200])
def test_no_room_for_the_record_is_never_a_pass(shell, room):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    command = ["sh", "-c", line(shell, "double_free", "bug", "pinned") + "; true"]
    done = shell.gpuguard("run", "--", *command, env=shell.simulated(), preexec_fn=limit)
    assert done.returncode == 125
    assert "could not record" in done.stderr


def test_halt_on_error_stops_before_the_second_bug(shell):
    bug = line(shell, "off_by_one_write", "bug")
    command = ["sh", "-c", f"{bug}; sleep 60; echo went on"]
    done = shell.run(command, "--halt-on-error", env=shell.simulated())
    assert (done.returncode, done.stdout) == (86, "")


def doctor(shell, **env):
    done = shell.gpuguard("doctor", env=shell.simulated(**env))
    assert not list(shell.temporary.iterdir())
    return done.returncode, [" ".join(text.split()) for text in done.stdout.splitlines()]


def test_doctor_catches_its_planted_bug(shell):
    status, lines = doctor(shell, GPUGUARD_SUPPRESSIONS="not-read")
    assert status == 0, lines
    assert "ok self-test a planted overrun was caught, and its kernel named" in lines
    assert "ok self-test its correct twin was silent" in lines
    missing = lines.index("missing core dumps the fault left no readable GPU core dump")
    assert [text.split()[0] for text in lines[missing + 1 : missing + 3]] == ["cost:", "fix:"]


def test_doctor_checks_the_reported_address(shell):
    _, lines = doctor(shell, LD_PRELOAD=str(shell.build / "sim/libcuda.so.1"))
    assert "ok self-test its page holds the planted address, which was not decoded" in lines


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        ({"DEVICES": 1}, ["tested sm_90", "tested driver series", "tested GPU count"]),
        ({"MAJOR": 10, "VERSION": 12080}, ["simulated sm_100", "simulated driver series"]),
        ({"MAJOR": 19, "VERSION": 13090}, ["untried sm_190", "untried driver series"]),
        ({"VERSION": 12020}, ["missing kernel arguments", "simulated GPU count"]),
    ],
)
def test_doctor_says_what_has_been_tried(shell, machine, expected):
    status, lines = doctor(
        shell, **{"SIMCUDA_MINOR": "0"} | {f"SIMCUDA_{key}": str(n) for key, n in machine.items()}
    )
    assert status == 0, lines
    assert [sum(text.startswith(start) for text in lines) for start in expected] == [1] * len(
        expected
    )


def test_doctor_tries_thorough(shell):
    if not (shell.build / "sim/compute-sanitizer").exists():
        pytest.skip("built without --thorough")
    _, lines = doctor(shell, CUDA_HOME=str(shell.build / "sim"))
    assert "ok Sanitizer API --thorough works" in lines


def test_doctor_without_virtual_memory(shell):
    status, lines = doctor(shell, SIMCUDA_VMM="0")
    assert status == 0, lines
    assert any(text.startswith("missing virtual memory") for text in lines)


def test_doctor_fails_when_its_kernel_cannot_run(shell):
    status, lines = doctor(shell, SIMCUDA_MEMORY_MIB="0")
    assert status == 125
    assert any(text.startswith("FAILED self-test") for text in lines)


def test_doctor_with_a_broken_driver(shell):
    shell.write("libcuda.so.1", "")
    status, lines = doctor(shell, LD_LIBRARY_PATH=str(shell.directory))
    assert status == 125
    assert lines[0].startswith("missing driver")
