"""Runs one job's process under one configuration.

A worker connects to the Unix socket named by its last argument, and answers each line that it reads
there with a line of JSON. It exits when the socket closes.

    prepare            starts CUDA and loads the job's libraries
    begin CASE         sets the job up and takes its first step, or says why it is "skipped"
    run STEPS SECONDS  takes one step or more, up to either limit; gives the "steps" in seconds
    profile            takes a few steps; gives the seconds of a step in each of its "kernels"
    fill               allocates until memory runs out; gives the "bytes" that it got
    soak LAUNCHES      launches that many kernels

Any answer can also give a lower bound on the process's "launches" so far.
"""

import contextlib
import json
import os
import re
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

from bench_catalogue import CONFIGS

IMPORT_SECONDS = 300


class Run:
    """A command under one configuration. `result` collects what goes into the JSON."""

    def __init__(self, build, config, command, folder, timeout):
        self.config, self.folder, self.timeout = config, folder, timeout
        self.result = {"measurements": {}, "problems": []}
        self.least_launches = 1
        folder.mkdir(exist_ok=True)
        with open(folder / "log", "w") as log:
            self.process = subprocess.Popen(
                [*self.launcher(build, command), *command],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # A group in our session: if we die, the kernel hangs up on it while it is stopped.
                preexec_fn=os.setpgrp,
            )

    def launcher(self, build, command):
        if options := CONFIGS[self.config].options:
            common = ["--json=report.json", "--run-dir=run"]
            if command[0] == sys.executable:
                common.append("--min-guarded=1")  # fails the run if PyTorch's pool stays whole
            return [build / "bin/gpuguard", "run", *options.split(), *common, "--"]
        return {
            "plain": [],
            "blocking": ["env", "CUDA_LAUNCH_BLOCKING=1"],
            # It gives up on a process that has not started CUDA within a minute, unless told.
            "sanitizer": ["compute-sanitizer", "--launch-timeout=0"],
            # Printing each of its reports about PyTorch's own kernels would take most of the time.
            "initcheck": [
                "compute-sanitizer",
                "--launch-timeout=0",
                "--tool=initcheck",
                "--print-limit=1",
            ],
        }[self.config]

    def signal(self, number):
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.process.wait()

    def check_coverage(self):
        problems = self.result["problems"]
        try:
            coverage = json.loads((self.folder / "report.json").read_text())["coverage"]
        except (OSError, ValueError, KeyError):
            problems.append("gpuguard left no report")
            return
        self.result["coverage"] = coverage
        if coverage["launches"] < self.least_launches:
            problems.append(f"only {coverage['launches']} launches were watched")
        if coverage["unguarded"] * 100 > coverage["guarded"] + coverage["canary_only"]:
            problems.append(f"{coverage['unguarded']} allocations were unguarded")

    def finish(self):
        """Waits for the exit, and checks that the run was clean and that gpuguard watched it."""
        problems = self.result["problems"]
        watchdog = threading.Timer(self.timeout, self.kill)  # wait(timeout) polls, which is coarse
        watchdog.daemon = True
        watchdog.start()
        status = self.process.wait()
        self.ended = time.perf_counter()
        watchdog.cancel()
        if status:
            problems.append(f"exit status {status}")
        elif CONFIGS[self.config].options:
            self.check_coverage()
        if problems:
            self.result["log"] = (self.folder / "log").read_text(errors="replace")[-100_000:]


class Worker(Run):
    """It is stopped between requests, or gpuguard's threads would work in the others' turns."""

    def __init__(self, build, config, command, folder, timeout):
        folder.mkdir()
        self.server = socket.create_server(str(folder / "socket"), family=socket.AF_UNIX)
        self.server.settimeout(0.2)
        self.connection = None
        self.prepared = False
        super().__init__(build, config, [*command, "socket"], folder, timeout)
        self.result["start_seconds"] = 0

    def fail(self, problem):
        self.result["problems"].append(problem)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(2)  # for its last words
        self.kill()

    def connect(self):
        """Waits until the process has done its imports, or has failed."""
        deadline = time.monotonic() + max(self.timeout, IMPORT_SECONDS)
        while not self.connection and not self.result["problems"]:
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.fail("it did not start")
                return
            with contextlib.suppress(TimeoutError):
                self.connection = self.server.accept()[0]
                self.connection.settimeout(self.timeout)
                peer = self.connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                self.pids = {self.process.pid, struct.unpack("3i", peer)[0]}
                self.replies = self.connection.makefile()

    def ask(self, request):
        """The reply; None once the worker has failed."""
        self.connect()
        if self.result["problems"]:
            return None
        self.signal(signal.SIGCONT)
        asked = time.perf_counter()
        try:
            self.connection.sendall(request.encode() + b"\n")
            reply = json.loads(self.replies.readline())
        except (OSError, ValueError) as error:
            self.fail(f"{request}: {error if isinstance(error, OSError) else 'it gave no answer'}")
            return None
        self.signal(signal.SIGSTOP)
        if request.startswith(("prepare", "begin")):
            self.result["start_seconds"] += time.perf_counter() - asked
        self.least_launches = max(self.least_launches, reply.pop("launches", 0))
        return reply

    def prepare(self):
        if not self.prepared:
            self.ask("prepare")
        self.prepared = True

    def host_bytes(self, field):
        """VmHWM or VmRSS, of the worker and of the tool that started it."""
        text = ""
        for pid in self.pids:
            with contextlib.suppress(OSError):  # it died, which finish() reports
                text += Path(f"/proc/{pid}/status").read_text()
        return sum(1024 * int(kb) for kb in re.findall(field + r":\s+(\d+)", text))

    def directory_bytes(self):
        return sum(path.stat().st_size for path in (self.folder / "run").rglob("*"))

    def finish(self):
        self.signal(signal.SIGCONT)
        if self.connection:
            self.replies.close()
            self.connection.close()
        self.server.close()
        super().finish()
