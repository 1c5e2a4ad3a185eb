"""How far a suppression reaches, the built-in ones, and what a repeat costs."""

import pytest
from cli_records import Record, overrun
from cli_support import ROOT

FLASH = "_ZN5flash32flash_fwd_splitkv_combine_kernelILi8EEEvv"
SCATTER = "void at::native::_scatter_gather_elementwise_kernel<at::native::{}>(int)"


def repeated(shell, rounds, *options, **env):
    command = shell.sim_program("repeated_overrun", "bug", str(rounds))
    return shell.run(command, *options, env=shell.simulated(**env))


@pytest.mark.parametrize(
    ("within", "where", "status"),
    [
        ("4", {}, 0),
        ("3", {}, 86),
        ("1K", {"offset": 4096 + 1020}, 0),
        ("1K", {"offset": 4096 + 1021}, 86),
        ("8", {"offset": -8}, 0),
        ("8", {"offset": -9}, 86),
        ("1M", {"dump": ""}, 86),
    ],
)
def test_within(shell, within, where, status):
    Record(shell.directory / "runs").add(overrun(**where))
    shell.write("supp", f"[known]\nkernel = blur\nwithin = {within}\n")
    assert shell.report("runs", "--suppressions=supp").returncode == status


@pytest.mark.parametrize("size", ["-4", "4.5", "four", "1,024", "99999999999999999999"])
def test_bad_size_is_refused(shell, size):
    shell.write("supp", f"[known]\nwithin = {size}\n")
    done = shell.run(["true"], "--suppressions=supp")
    assert done.returncode == 125
    assert f"supp:2: bad size '{size}': expected a whole number of bytes" in done.stderr


@pytest.mark.parametrize("options", [[], ["--mode=fast"], ["--halt-on-error"], ["--explain=no"]])
def test_repeat_that_reaches_farther_is_judged_again(shell, options):
    shell.write("supp", "[known]\nkernel = poke\nwithin = 8\n")
    assert repeated(shell, 3, "--suppressions=supp", *options).returncode == 0
    assert repeated(shell, 3, "--suppressions=supp", *options, FARTHER="1").returncode == 86
    found = [shell.json()[key] for key in ("suppressed", "findings")]
    assert [(each["count"], each["reach"]) for (each,) in found] == [(3, 4), (1, 12)]


def test_finding_has_its_farthest_reach(shell):
    done = repeated(shell, 3, FARTHER="1")
    assert done.stderr.count("looking for the cause") == 1
    assert [(each["count"], each["reach"]) for each in shell.json()["findings"]] == [(4, 12)]


def test_repeats_take_no_room_and_outlive_a_kill(shell):
    sizes = []
    for rounds in (2, 500):
        repeated(shell, rounds, f"--run-dir=runs{rounds}", "--explain=no", KILL_AT_END="1")
        assert [each["count"] for each in shell.json()["findings"]] == [rounds]
        shell.report(f"runs{rounds}")
        assert [each["count"] for each in shell.json()["findings"]] == [rounds]
        files = shell.directory.glob(f"runs{rounds}/*/*")
        sizes.append(sum(path.stat().st_size for path in files))
    assert sizes[1] < sizes[0] + 100


@pytest.mark.parametrize(
    ("kernel", "reach"),
    [(FLASH, 64), (SCATTER.format("ReduceAdd"), 2), (SCATTER.format("ReduceMean"), 2)],
)
def test_harmless_overrun_is_suppressed_to_its_extent(shell, kernel, reach):
    Record(shell.directory / "near").add(overrun(kernel=kernel, length=reach))
    done = shell.report("near")
    assert (done.returncode, shell.json()["unused_suppressions"]) == (0, [])
    (finding,) = shell.json()["suppressed"]
    assert f"harmless, and suppressed: {finding['suppression']}" in " ".join(done.stderr.split())
    assert finding["suppression"] in (ROOT / "docs/suppressions.md").read_text()

    Record(shell.directory / "far").add(overrun(kernel=kernel, length=reach + 1))
    assert shell.report("far").returncode == 86
