"""Children that lose gpuguard's environment, or cannot reach its run directory."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from cli_support import BUGGY, HERE

WAYS = ["execv", "execve", "execvp", "execvpe", "execl", "execle", "execlp", "fexecve"]
WAYS += ["execveat", "posix_spawn", "posix_spawnp", "system", "popen"]
IGNORING_STATUS = ["sh", "-c", '"$@"; true', "sh"]


@pytest.fixture(scope="module")
def starter(tmp_path_factory):
    path = tmp_path_factory.mktemp("starter") / "starter"
    subprocess.run(["cc", "-D_GNU_SOURCE", HERE / "starter.c", "-o", path], check=True)
    return path


def overrun(shell, side="bug"):
    return shell.sim_program("off_by_one_write", side)


def variables(printed):
    return dict(line.split("=", 1) for line in printed.splitlines() if "=" in line)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("side", "status"), [("bug", 86), ("twin", 0)])
def test_cleared_environment(shell, starter, way, side, status):
    done = shell.run([starter, way, *overrun(shell, side)], "--mode=fast", env=shell.simulated())
    assert (done.returncode, done.stdout) == (status, "done\n")
    assert [process["mode"] for process in shell.json()["processes"]] == ["fast"]


def test_python_child_of_a_threaded_process(shell):
    """subprocess starts it with vfork."""
    code = f"""if True:
        import subprocess, threading, time
        threading.Thread(target=time.sleep, args=[60], daemon=True).start()
        subprocess.run({overrun(shell)!r}, env={shell.simulated()!r})
    """
    assert shell.run([sys.executable, "-c", code]).returncode == 86


def test_replaced_preload_keeps_the_users_entries(shell):
    done = shell.run(["env", "LD_PRELOAD=libm.so.6 libdl.so.2", "ASAN_OPTIONS=verbosity=0", "env"])
    seen = variables(done.stdout)
    assert seen["LD_PRELOAD"] == f"libm.so.6:libdl.so.2:{shell.build}/lib/libgpuguard.so"
    assert seen["ASAN_OPTIONS"] == "verify_asan_link_order=0:verbosity=0"


def test_childs_own_options_win(shell):
    done = shell.run(["env", "-i", "GPUGUARD_MODE=sync", "env"], "--mode=fast", "--align=16")
    assert done.stdout.count("GPUGUARD_MODE=") == 1
    seen = variables(done.stdout)
    assert (seen["GPUGUARD_MODE"], seen["GPUGUARD_ALIGN"]) == ("sync", "16")
    done = shell.run(["env", "-u", "GPUGUARD_ALIGN", "env"], "--align=16")
    assert "GPUGUARD_ALIGN" not in variables(done.stdout)


def test_quotes_survive_system(shell, starter):
    command = [starter, "system", "/usr/bin/printenv", "GPUGUARD_KERNEL"]
    done = shell.run(command, '--kernel=it\'s $a "b" `c`', env=shell.simulated())
    assert done.stdout == 'it\'s $a "b" `c`\n'


def test_bare_preload_by_a_relative_path(shell):
    script = 'cd "$0"; env -i LD_LIBRARY_PATH="$LD_LIBRARY_PATH" "$@"'
    env = shell.simulated(LD_PRELOAD="lib/libgpuguard.so", GPUGUARD_JSON="out.json")
    command = ["sh", "-c", script, shell.directory, *overrun(shell)]
    assert shell.call(*command, env=env, cwd=shell.build).returncode == 86
    assert len(shell.kernels()) == 1


def test_a_child_can_be_left_alone(shell):
    script = 'GPUGUARD_OFF=1 printenv LD_PRELOAD; GPUGUARD_OFF=1 env -i LD_LIBRARY_PATH="$0" "$@"'
    command = ["sh", "-c", script, shell.build / "sim", *overrun(shell)]
    done = shell.run(command, "--require-cuda=no", env={"LD_PRELOAD": "libm.so.6"})
    assert (done.returncode, done.stdout) == (0, "libm.so.6\ndone\n")

    command = [*IGNORING_STATUS, *overrun(shell)]
    assert shell.run(command, env=shell.simulated(GPUGUARD_OFF="1")).returncode == 86


def test_doctors_planted_bug_is_no_finding_of_an_outer_run(shell):
    done = shell.run([shell.program, "doctor"], "--require-cuda=no", env=shell.simulated())
    assert (done.returncode, shell.kernels()) == (0, [])


ELSEWHERE = ["env", "GPUGUARD_INTERNAL_DIR=/nonexistent/run"]


def test_child_that_cannot_reach_the_directory_fails_the_run(shell):
    script = '"$0" twin; "$@"; true'
    command = ["sh", "-c", script, overrun(shell)[0], *ELSEWHERE, *overrun(shell)]
    ran = shell.run(command, "--run-dir=runs", env=shell.simulated())
    assert "write beside a buffer" in ran.stderr
    for done in (ran, shell.report("runs")):
        assert done.returncode == 125
        assert "(off_by_one_write) cannot reach the run directory" in done.stderr


def test_nested_run_that_cannot_reach_the_directory_fails_the_outer_one(shell):
    command = [*IGNORING_STATUS, *ELSEWHERE, shell.program, "run", "--", *BUGGY]
    done = shell.run(command, "--require-cuda=no")
    assert done.returncode == 125
    assert "inside this one cannot reach the run directory" in done.stderr


@pytest.mark.parametrize(("side", "status"), [("bug", 86), ("twin", 125)])
def test_child_that_cannot_reach_the_runner_either_fails_itself(shell, side, status):
    command = [*ELSEWHERE, "GPUGUARD_INTERNAL_CONTACT=", *overrun(shell, side)]
    done = shell.run(command, "--require-cuda=no", env=shell.simulated())
    assert done.returncode == status


def test_message_without_the_secret_is_ignored(shell):
    script = 'GPUGUARD_INTERNAL_CONTACT="$(printf %.16s%016d $GPUGUARD_INTERNAL_CONTACT 0)" "$@"'
    command = ["sh", "-c", script, "sh", *ELSEWHERE, *overrun(shell, "twin")]
    shell.run(command, "--require-cuda=no", env=shell.simulated())
    assert shell.json()["problems"] == []


@pytest.mark.skipif(os.getuid() != 0, reason="only root can start a child as another user")
def test_child_of_another_user(shell):
    as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    with tempfile.TemporaryDirectory() as name:
        public = Path(name)
        for part in ("bin", "lib", "sim"):
            shutil.copytree(shell.build / part, public / part, symlinks=True)
        program = shutil.copy(overrun(shell)[0], public)
        shell.must("chmod", "-R", "a+rX", public)
        shell.program = public / "bin/gpuguard"
        command = [*as_nobody, *IGNORING_STATUS, program, "bug"]
        env = {"LD_LIBRARY_PATH": str(public / "sim")}
        done = shell.run(command, "--require-cuda=no", env=env)
        assert done.returncode == 125
        assert "cannot reach the run directory" in done.stderr

        (public / "lib").chmod(0o700)
        done = shell.run(command, "--require-cuda=no", env=env)
        assert "Programs that user 65534 started were not checked" in done.stderr
