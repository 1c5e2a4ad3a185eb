"""Runs Python scripts under the real gpuguard on the simulated driver, in each CPython found.

Interpreters are looked for in the folders of GPUGUARD_TEST_PYTHONS (separated by colons), in
pyenv, and on PATH.
"""

import functools
import json
import os
import shutil
import subprocess
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

FAKES = Path(__file__).with_name("fakes")


@functools.cache
def find_python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    folders = [
        *filter(None, os.environ.get("GPUGUARD_TEST_PYTHONS", "").split(os.pathsep)),
        *pyenv.glob(f"versions/{version}.*/bin"),
        *os.get_exec_path(),
    ]
    for path in filter(None, (shutil.which(f"python{version}", path=f) for f in folders)):
        # A pyenv shim exists even for versions that it will not run.
        probe = subprocess.run([path, "-c", "import ctypes"], capture_output=True, check=False)
        if probe.returncode == 0:
            return path
    return None


@pytest.fixture(params=["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"])
def version(request):
    return request.param


@pytest.fixture
def run(build, version, tmp_path):
    """Runs a script that has `driver` imported on its first line, and starts CUDA on its last."""
    python = find_python(version)
    if not python:
        pytest.skip(f"no CPython {version}")
    sanitizers = build / "programs/sanitizers"
    if sanitizers.exists() and sanitizers.read_text():
        pytest.skip("a sanitized library cannot be loaded into an ordinary Python")
    packages = shutil.copytree(FAKES, tmp_path / "site-packages")

    def run(source, *options, name="script.py", flags=(), preload=False, status=0, **variables):
        script, report = tmp_path / name, tmp_path / "report.json"
        script.parent.mkdir(exist_ok=True)
        first = f"import os, sys; sys.path.insert(0, {str(packages)!r}); import driver"
        body = textwrap.dedent(source).strip("\n")
        script.write_text(f"{first}\n{body}\ndriver.start()\n", encoding="utf-8")
        command = [python, *flags, script]
        environment = {"LD_LIBRARY_PATH": str(build / "sim"), "LANG": "C.UTF-8", **variables}
        if preload:
            environment["LD_PRELOAD"] = str(build / "lib/libgpuguard.so")
            environment["GPUGUARD_JSON"] = str(report)
        else:
            command = [build / "bin/gpuguard", "run", f"--json={report}", *options, "--", *command]
        done = subprocess.run(
            command,
            env={"PATH": os.environ["PATH"], **environment},
            capture_output=True,
            errors="replace",
            timeout=60,
            check=False,
        )
        assert done.returncode == status, done.stderr
        result = json.loads(report.read_text(encoding="utf-8"))
        return SimpleNamespace(
            stdout=done.stdout,
            stderr=done.stderr,
            findings=result["findings"],
            notes="\n".join(result["coverage"]["notes"]),
        )

    return run
