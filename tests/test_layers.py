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
    "library": "hooks checks evidence heap model stacks record driver rewrite base",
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


def test_every_lock_has_a_rank():
    assert library_files_with(r"pthread_(mutex|rwlock|spin)") == {"base/lock.c", "base/lock.h"}


def test_no_hook_takes_a_lock():
    lockers = library_files_with(r"\b(lock_(take|try)\w*|(state|stream|mapper)_(try_)?lock\w*)\(")
    assert "checks/launch.c" in lockers
    assert [name for name in lockers if name.startswith("hooks/")] == []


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
