"""Without the Sanitizer API, at build time or at run time, --thorough stops and says why."""

import ctypes.util
import shutil
import subprocess
from pathlib import Path

import pytest
from program_runner import Setup, is_sanitized, run_command

ROOT = Path(__file__).resolve().parents[2]
NO_TOOLKIT = {"CUDA_HOME": "/nonexistent", "PATH": "/nonexistent"}


def run(build, start, mode):
    command = [str(build / "programs" / "sim" / "over_read"), "bug"]
    return run_command(build, Setup("sim", start=start, mode=mode), command, variables=NO_TOOLKIT)


def check_refusal(build, message):
    for start in ("run", "preload"):
        outcome = run(build, start, "thorough")
        assert outcome.status == 125, outcome.stderr
        assert f"--thorough cannot run: {message}" in outcome.stderr
        assert run(build, start, "sync").status == 86


def test_missing_library(build):
    if ctypes.util.find_library("sanitizer-public") or any(
        Path("/usr/local/cuda").glob("*/libsanitizer-public.so")
    ):
        pytest.skip("libsanitizer-public.so is installed where gpuguard always looks")
    if b"built without the Compute Sanitizer" in (build / "lib" / "libgpuguard.so").read_bytes():
        pytest.skip("built without --thorough")
    check_refusal(build, "libsanitizer-public.so was not found")


def test_build_without_the_headers(build, tmp_path):
    if is_sanitized(build) or not shutil.which("cmake"):
        pytest.skip("needs cmake, and an ordinary build to take the rest from")
    options = ["TESTS=OFF", "WERROR=ON", "SANITIZER_INCLUDE=OFF"]
    configure = ["-S", ROOT, "-B", tmp_path, "-GNinja", "-DCMAKE_BUILD_TYPE=Debug"]
    subprocess.run(["cmake", *configure, *(f"-DGPUGUARD_{each}" for each in options)], check=True)
    subprocess.run(["cmake", "--build", tmp_path, "--target", "gpuguard_library"], check=True)
    shutil.copytree(build / "bin", tmp_path / "bin", dirs_exist_ok=True)
    for folder in ("sim", "programs"):
        (tmp_path / folder).symlink_to(build / folder)
    check_refusal(tmp_path, "this gpuguard was built without the Compute Sanitizer API's headers")
