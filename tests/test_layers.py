"""The rules of docs/architecture.md about which file may use which."""

import ctypes
import graphlib
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[1] / "src"
BUILD = Path(os.environ.get("GPUGUARD_TEST_BUILD", SOURCE.parent / "build"))
LAYERS = {
    "library": "hooks frameworks pipeline graphs checks evidence heap model stacks record driver "
    "rewrite base",
    "program": "cli explain replay process report diagnose",
}


@pytest.mark.parametrize("half", LAYERS)
def test_includes_point_down(half):
    order = LAYERS[half].split()
    assert sorted(folder.name for folder in (SOURCE / half).iterdir()) == sorted(order)
    upward = [
        f"{file.relative_to(SOURCE)} includes {target}/"
        for rank, folder in enumerate(order)
        for file in (SOURCE / half / folder).rglob("*.*")
        for target in re.findall(r'#include "(\w+)/', file.read_text())
        if target not in (*order[rank:], "common")
    ]
    assert upward == []


def library_files_with(pattern):
    files = (SOURCE / "library").rglob("*.[ch]")
    return {
        str(f.relative_to(SOURCE / "library")) for f in files if re.search(pattern, f.read_text())
    }


def test_only_the_heap_sees_its_blocks():
    users = library_files_with(r'#include "heap/private/')
    assert users
    assert [name for name in users if not re.fullmatch(r"heap/(private/.*|.*\.c)", name)] == []


def test_only_entry_points_take_the_state_lock():
    below_the_hooks = {
        name
        for name in library_files_with(r"\bSTATE_ENTER;|\bstate_hold\(")
        if not name.startswith(("base/lock.", "hooks/", "frameworks/"))
    }
    assert below_the_hooks == {
        "pipeline/background.c",  # our threads
        "heap/ipc.c",
        "pipeline/watcher.c",  # callbacks
        "checks/thorough/sanitizer.c",
        "graphs/capture.c",
        "checks/staging/watch.c",  # a signal handler
        "evidence/fault.c",  # for the hooks that come without it
    }


def test_every_other_lock_is_private_to_its_file():
    takers = library_files_with(r"\b(LOCK_HOLD|lock_take\w*)\(") - {"base/lock.c", "base/lock.h"}
    owners = library_files_with(r"static struct lock ")
    queue_work = {"model/stream.c", "heap/canaries.c", "pipeline/launch.c"}
    assert library_files_with(r"&[\w>-]*stream->lock\b") == queue_work
    assert takers - owners <= queue_work
    assert not [name for name in takers if name.startswith("checks/")]
    assert {name.split("/")[0] for name in library_files_with(r"\bmapper_\w*lock")} == {"heap"}


def test_only_code_that_runs_before_cuda_has_a_lock_without_a_rank():
    assert library_files_with(r"pthread_(mutex|rwlock|spin|cond)") == {
        "base/lock.c",
        "record/journal.c",
        "pipeline/watcher.c",
    }


def test_no_thread_sleeps_with_the_state_lock():
    sleepers = library_files_with(r"\b(clock_sleep|nanosleep|usleep)\(")
    assert sleepers == {"base/platform.h", "base/state.c", "hooks/deputy.c"}


def test_a_check_is_one_folder_and_one_line_of_the_table():
    checks = SOURCE / "library/checks"
    listed = re.findall(r"X\((\w+)_check\)", (checks / "table.c").read_text())
    others = {"check.h", "table.c", "table.h"}
    assert sorted(listed) == sorted({entry.name for entry in checks.iterdir()} - others)
    assert library_files_with(r"\bleaks_check\b|\bINCIDENT_LEAK,") == {
        "checks/leaks/check.c",
        "checks/table.c",
    }


def test_work_reaches_the_checks_through_the_table():
    by_name = library_files_with(r'#include "checks/\w+/')
    assert {name for name in by_name if not name.startswith("checks/")} == {
        "hooks/lifecycle.c",  # what has to start before the driver does
        "pipeline/watcher.c",
        "hooks/hooks_module.c",  # checked copies go with their code
        "hooks/hooks_tensor.c",
        "graphs/graph.c",  # which graph to launch
        "pipeline/sync.c",  # gpuguard's own waits, for the last canaries
        "pipeline/finish.c",
    }


def symbols(object_file):
    """The global symbols that it defines, and those that it needs."""
    lines = subprocess.check_output(["nm", "-gP", object_file], text=True).splitlines()
    kinds = dict(line.split()[:2] for line in lines)
    needed = {name for name, kind in kinds.items() if kind == "U"}
    return set(kinds) - needed, needed


@pytest.mark.parametrize("half", LAYERS)
def test_no_cycle_of_calls_between_files(half):
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    objects = {
        entry["file"]: Path(entry["directory"], re.search(r" -o (\S+)", entry["command"])[1])
        for entry in commands
        if Path(entry["file"]).is_relative_to(SOURCE / half)
    }
    tables = {source: symbols(built) for source, built in objects.items()}
    owners = {name: source for source, (defined, _) in tables.items() for name in defined}
    libc = ctypes.CDLL("libc.so.6")  # a call to dlopen is meant for the C library, not for our hook
    calls = {
        source: {owners[name] for name in needed if name in owners and not hasattr(libc, name)}
        for source, (_, needed) in tables.items()
    }
    assert sum(map(len, calls.values())) > len(calls) > 20
    graphlib.TopologicalSorter(calls).prepare()  # its error names the files in the cycle
