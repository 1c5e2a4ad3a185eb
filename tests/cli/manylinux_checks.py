"""The wheel that scripts/wheel built, on glibc 2.28 and on this machine's.

`scripts/test wheel` runs these, on the build that tests/wheel/prepare makes. The file's name keeps
them out of a plain pytest run. Installing the extra needs PyPI.
"""

import re
import shutil
import sys
from pathlib import Path

import pytest
from cli_support import ROOT

TOOLS = ROOT / "build-wheel/venv/bin"
OLD_GLIBC = ROOT / "build-wheel/conda/x86_64-conda-linux-gnu/sysroot/lib64"
GLIBC = re.compile(r"(lib(c|m|dl|rt|pthread)|ld-linux-x86-64)\.so")
SANITIZER = "libsanitizer-public.so"
NOTICES = {
    "libbz2": "bzip2/LICENSE",
    "libdw": "elfutils/COPYING-LGPLV3",
    "libelf": "elfutils/COPYING-LGPLV3",
    "libjansson": "jansson/LICENSE",
    "liblzma": "liblzma/COPYING",
    "libunwind": "libunwind/COPYING",
    "libz": "libzlib/LICENSE",
    "libzstd": "zstd/LICENSE",
}


@pytest.fixture
def wheel():
    (path,) = ROOT.glob("dist/gpuguard-*-py3-none-manylinux_2_28_x86_64.whl")
    return path


def install(shell, package):
    """Into a new environment, whose name is also a pattern. No toolkit is left in sight."""
    prefix = shell.directory / "a [b]*"
    shell.must(sys.executable, "-m", "venv", "--without-pip", prefix)
    pip = [sys.executable, "-m", "pip", "--python", prefix / "bin/python"]
    shell.must(*pip, "install", package, timeout=600)
    shell.program = prefix / "bin/gpuguard"
    shell.environment.pop("CUDA_HOME", None)
    shell.environment |= shell.simulated(PATH="/nonexistent")
    return prefix


def on_this_glibc(shell, name):
    """A copy of a test program, for this machine's loader."""
    program = shutil.copy(*shell.sim_program(name), shell.directory)
    loader = "/lib64/ld-linux-x86-64.so.2"
    shell.must(TOOLS / "patchelf", "--remove-rpath", "--set-interpreter", loader, program)
    return program


def traced(shell, command, *options, **variables):
    """Runs under gpuguard. Returns the result, and the libraries that any process loaded."""
    trace = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(shell.temporary / "trace")}
    done = shell.run(command, *options, env=shell.simulated(**trace, **variables))
    paths = set()
    for log in shell.temporary.glob("trace.*"):
        paths |= set(re.findall("calling init: (.+)", log.read_text()))
        log.unlink()
    return done, {Path(path) for path in paths}


def folders(libraries, pattern):
    return {path.parent.resolve() for path in libraries if re.match(pattern, path.name)}


def test_auditwheel_agrees_with_the_tag(shell, wheel):
    verdict = " ".join(shell.must(TOOLS / "auditwheel", "show", wheel).split())
    assert int(re.search(r'platform tag: "manylinux_2_(\d+)_x86_64"', verdict)[1]) <= 28


def test_every_library_is_bundled_with_its_notice(shell, wheel):
    prefix = install(shell, wheel)
    bundled = list(prefix.glob("lib/gpuguard/*.so*"))
    assert {path.name.split(".")[0] for path in bundled} == set(NOTICES)
    for notice in (*NOTICES.values(), "GPL-3", "libiberty-dev", "uthash-dev"):
        assert (prefix / "lib/gpuguard/licenses" / notice).stat().st_size > 500
    for file in (shell.program, prefix / "lib/libgpuguard.so", *bundled):
        search_path = shell.must(TOOLS / "patchelf", "--print-rpath", file)
        assert re.fullmatch(r"\$ORIGIN[^:]*\n", search_path)
        for name in shell.must(TOOLS / "patchelf", "--print-needed", file).split():
            assert GLIBC.match(name) or (prefix / "lib/gpuguard" / name).exists()


@pytest.mark.parametrize(("side", "status"), [("bug", 86), ("twin", 0)])
def test_on_glibc_2_28(shell, side, status):
    assert "version 2.28" in shell.must(OLD_GLIBC / "ld-linux-x86-64.so.2", OLD_GLIBC / "libc.so.6")
    done, libraries = traced(shell, shell.sim_program("off_by_one_write", side))
    assert done.returncode == status, done.stderr
    assert ("off_by_one_write.cu:14" in done.stderr) == (side == "bug")
    assert folders(libraries, GLIBC) == {OLD_GLIBC.resolve()}
    assert folders(libraries, "lib(dw|unwind)") == {shell.build / "lib/gpuguard"}


@pytest.mark.parametrize("way", ["posix_spawn", "posix_spawnp"])
def test_spawn_on_glibc_2_28(shell, way):
    """glibc keeps an obsolete version of each, which would give the text file to the shell."""
    spawn = [shell.build / "programs/spawn", way]
    for side, status in (("bug", 86), ("twin", 0)):
        done = shell.run([*spawn, *shell.sim_program("off_by_one_write", side)])
        assert done.returncode == status, done.stderr
    shell.write("text", "echo ran\n")
    (shell.directory / "text").chmod(0o755)
    command = [*spawn, "./text", "argument"]
    assert shell.must(*command) == "Exec format error\n"
    assert shell.run(command, "--require-cuda=no").stdout == "Exec format error\n"


def test_doctor_on_glibc_2_28(shell):
    report = shell.must(shell.program, "doctor", env=shell.simulated())
    assert "a planted overrun was caught" in report


def test_on_this_glibc_beside_a_stray_libdw(shell, wheel):
    program = on_this_glibc(shell, "off_by_one_write")
    install(shell, wheel)
    for name in ("libdw.so.1", "libzstd.so.1"):
        shell.write(name, "not a library")
    shell.environment["LD_LIBRARY_PATH"] += f":{shell.directory}"
    assert shell.run([program, "twin"]).returncode == 0
    done = shell.run([program, "bug"])
    assert done.returncode == 86
    assert "off_by_one_write.cu:14" in done.stderr


def test_thorough_extra(shell, wheel):
    program = on_this_glibc(shell, "two_reads")
    prefix = install(shell, f"{wheel}[thorough]")
    (library,) = prefix.rglob(SANITIZER)

    # NVIDIA's library loads, and has every function, but cannot patch the simulated kernels.
    done, libraries = traced(shell, [program, "bug"], "--thorough")
    assert folders(libraries, SANITIZER) == {library.parent.resolve()}
    assert "--thorough failed while loading its patches" in done.stderr

    # So the simulated one takes its place, and then the place that CUDA 12's package has.
    shutil.copy(shell.build / "sim/compute-sanitizer" / SANITIZER, library)
    package = library.parent.parent
    for name in (package.name, "cuda_sanitizer_api"):
        package = package.rename(package.with_name(name))
        assert shell.run([program, "twin"], "--thorough").returncode == 0
        assert shell.run([program, "bug"], "--thorough").returncode == 86
        assert [finding["evidence"] for finding in shell.json()["findings"]] == ["thorough"] * 2
        assert "--thorough works" in shell.must(shell.program, "doctor")

    _, libraries = traced(shell, [program, "bug"], "--thorough", CUDA_HOME=f"{shell.build}/sim")
    assert folders(libraries, SANITIZER) == {(package / "lib").resolve()}
