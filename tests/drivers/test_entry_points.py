"""Every call in the newest cuda.h is either hooked or listed in unhooked.txt, under a reason.

To move to a newer CUDA, raise `newest_headers` in scripts/setup and DRIVER_NEWEST_KNOWN, and go
through the calls that this test then names.
"""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def header():
    found = list(ROOT.glob(".toolkit/newest/nvidia/*/include/cuda.h"))
    if not found:
        pytest.skip("scripts/setup has not installed the newest CUDA headers")
    return max(found)


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def declared(header):
    """The symbols that a program gets, with either meaning of the default stream."""
    flags = ("-DNONE", "-DCUDA_API_PER_THREAD_DEFAULT_STREAM")
    text = "".join(output("cc", "-E", "-P", flag, header) for flag in flags)
    return set(re.findall(r"\bCUresult\s+(cu\w+)\s*\([^;{]*;", text))


def hooked(build):
    symbols = output("nm", "-D", "--defined-only", build / "lib" / "libgpuguard.so")
    return set(re.findall(r" (cu[A-Z]\w+)", symbols))


def listed():
    lines = Path(__file__).with_name("unhooked.txt").read_text().splitlines()
    return {name for line in lines if not line.startswith("#") for name in line.split()}


def plain(symbol):
    return re.sub(r"_pt[sd][sz]$", "", symbol)


def undecided(header, build):
    return sorted(s for s in declared(header) - hooked(build) if plain(s) not in listed())


def test_every_call_is_hooked_or_listed(header, build):
    assert undecided(header, build) == []


def test_a_new_call_would_be_named(header, build, tmp_path):
    newer = tmp_path / "cuda.h"
    newer.write_text(f'#include "{header}"\nCUresult CUDAAPI cuMemcpySideways(CUstream stream);\n')
    assert undecided(newer, build) == ["cuMemcpySideways"]


def test_the_list_has_nothing_stale(header, build):
    assert sorted(listed() - (declared(header) - hooked(build))) == []


def test_the_library_knows_this_version_as_the_newest(header):
    version = re.search(r"#define CUDA_VERSION (\d+)", header.read_text())[1]
    assert f"DRIVER_NEWEST_KNOWN = {version}," in (ROOT / "src/common/versions.h").read_text()


def test_the_hooks_have_the_newest_signatures(header):
    """driver/newer.h declares some calls itself, and here NVIDIA's declarations take over."""
    folders = [
        f"-I{folder}"
        for folder in (header.parent, ROOT / "src", ROOT / "src/library", ROOT / "kernels")
    ]
    sources = sorted(ROOT.glob("src/library/hooks/hooks_*.c"))
    assert sources
    output("cc", "-fsyntax-only", "-Wall", "-Werror", "-D_GNU_SOURCE", *folders, *sources)
