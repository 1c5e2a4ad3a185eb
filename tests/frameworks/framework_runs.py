"""Runs the programs in programs/, many at once, since most of each one's time goes on imports."""

import contextlib
import dataclasses
import importlib.util
import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROGRAMS = Path(__file__).with_name("programs")
MODES = {
    "sync": "--mode=sync",
    "fast": "--mode=fast",
    "thorough": "--thorough=yes",
    "checks": "--checks=all",
    "init": "--mode=fast --checks=init,streams",
    "nan": "--mode=fast --checks=nan",
}
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "TVM_FFI_DISABLE_TORCH_C_DLPACK": "1",
    "NCCL_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # the runs share the GPU
}


@dataclasses.dataclass(frozen=True)
class Program:
    """One process tree: some cases of one module, in order."""

    module: str
    cases: tuple
    needs: tuple  # packages
    arguments: tuple = ()  # of run_cases.py
    options: tuple = ("--min-guarded=1",)  # of gpuguard; this one fails if a pool stays whole
    torchrun: bool = False

    def missing(self):
        return [name for name in self.needs if importlib.util.find_spec(name) is None]

    def command(self):
        launcher = []
        if self.torchrun:
            with socket.create_server(("127.0.0.1", 0)) as server:
                port = server.getsockname()[1]
            launcher = ["-m", "torch.distributed.run", f"--master-port={port}"]
        script = str(PROGRAMS / "run_cases.py")
        return [sys.executable, *launcher, script, self.module, *self.arguments, *self.cases]


@dataclasses.dataclass
class Outcome:
    status: object  # the exit status, or "timeout"
    seconds: float
    ended: float
    stdout: str
    stderr: str
    reports: list  # one under `gpuguard run`; one for each process under a bare LD_PRELOAD

    @property
    def findings(self):
        return [finding for report in self.reports for finding in report["findings"]]

    @property
    def notes(self):
        return [note for report in self.reports for note in report["coverage"]["notes"]]

    def case(self, name):
        lines = [json.loads(line) for line in self.stdout.splitlines() if line[:8] == '{"case":']
        return next((line for line in lines if line["case"] == name), {"error": "did not finish"})

    def describe(self, lines):
        # A report comes before the traceback that its fault causes, so keep both ends.
        text = [line[:200] for line in self.stderr.splitlines()]
        if len(text) > lines:
            text[lines // 2 : -lines // 2] = ["..."]
        return "\n".join([f"status {self.status} after {self.seconds:.0f} s", *text])


class Runner:
    """Runs each program once for each set-up: (mode, "run" or "preload"), or None for plain."""

    def __init__(self, build, folders, timeout):
        self.build, self.folders, self.timeout = build, folders, timeout
        self.pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)) + 2)
        self.started = {}

    def start(self, program, setup):
        if (program, setup) not in self.started:
            folder = self.folders.mktemp(program.cases[0])
            self.started[program, setup] = self.pool.submit(self.execute, program, setup, folder)
        return self.started[program, setup]

    def execute(self, program, setup, folder):
        command, environment = program.command(), os.environ | ENVIRONMENT
        environment.pop("PYTEST_CURRENT_TEST", None)
        if "PYTHONPATH" in environment:
            entries = environment["PYTHONPATH"].split(os.pathsep)
            environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, entries))
        if setup:
            options = [*MODES[setup[0]].split(), f"--json={folder}/report-%p.json"]
            options += program.options
            checks = [each.partition("=")[2] for each in options if each.startswith("--checks=")]
            options.append("--checks=" + ",".join(checks or ["memory"]))  # the last one holds
            if setup[1] == "run":
                command = [self.build / "bin/gpuguard", "run", *options, "--", *command]
            else:
                environment["LD_PRELOAD"] = str(self.build / "lib/libgpuguard.so")
                for name, value in (option[2:].split("=", 1) for option in options):
                    environment["GPUGUARD_" + name.upper().replace("-", "_")] = value

        start = time.time()
        with open(folder / "stdout", "w") as stdout, open(folder / "stderr", "w") as stderr:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        try:
            status = process.wait(self.timeout)
        except subprocess.TimeoutExpired:
            status = "timeout"
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        ended = time.time()
        texts = [(folder / name).read_text(errors="replace") for name in ("stdout", "stderr")]
        reports = [json.loads(path.read_text()) for path in folder.glob("report-*.json")]
        return Outcome(status, ended - start, ended, *texts, reports)

    def log(self):
        """Every finished run in full, as text."""
        parts = []
        for (program, setup), future in self.started.items():
            if future.done() and not future.cancelled() and not future.exception():
                outcome = future.result()
                title = " ".join([program.module, *program.arguments, *program.cases])
                parts += [f"===== {title} {setup or 'plain'}", outcome.describe(400)]
                parts += [outcome.stdout, *map(json.dumps, outcome.findings[:3])]
        return "\n".join(parts)
