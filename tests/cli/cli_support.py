"""Runs the gpuguard program in a scratch directory with a clean environment."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
CI_VARIABLES = ("GPUGUARD_", "GITHUB_", "CI_PROJECT_DIR", "PYTEST_", "NO_COLOR")


def worker(code):
    """A command that runs `code` with cli_records at hand."""
    prelude = f"import os, signal, sys, time; sys.path.insert(0, {str(HERE)!r})\n"
    return [sys.executable, "-Sc", prelude + "from cli_records import *\n" + textwrap.dedent(code)]


CLEAN = worker("Record()")
BUGGY = worker("Record().add(overrun())")


class Shell:
    def __init__(self, build, directory):
        self.build = build
        self.directory = directory
        self.program = build / "bin/gpuguard"
        self.temporary = directory / "tmp"
        self.temporary.mkdir()
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith(CI_VARIABLES)
        } | {"TMPDIR": str(self.temporary)}

    def settings(self, env=None, **more):
        settings = {"cwd": self.directory, "env": self.environment | (env or {})}
        settings |= {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return settings | {"text": True, "errors": "surrogateescape"} | more

    def call(self, *command, timeout=120, **more):
        return subprocess.run(command, timeout=timeout, check=False, **self.settings(**more))

    def must(self, *command, **more):
        done = self.call(*command, **more)
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout

    def gpuguard(self, *arguments, **more):
        return self.call(self.program, *arguments, **more)

    def run(self, command, *options, **more):
        return self.gpuguard("run", "--json=out.json", *options, "--", *command, **more)

    def start(self, command, *options, **more):
        command = [self.program, "run", "--json=out.json", *options, "--", *command]
        return subprocess.Popen(command, **self.settings(**more))

    def report(self, *arguments, **more):
        return self.gpuguard("report", "--json=out.json", *arguments, **more)

    def json(self, name="out.json"):
        return json.loads((self.directory / name).read_text())

    def kernels(self, name="out.json"):
        return [finding["kernel"]["name"] for finding in self.json(name)["findings"]]

    def write(self, name, text):
        (self.directory / name).write_text(text)

    def simulated(self, **more):
        return {"LD_LIBRARY_PATH": str(self.build / "sim")} | more

    def sim_program(self, name, *arguments):
        return [str(self.build / "programs/sim" / name), *arguments]
