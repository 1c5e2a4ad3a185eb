"""Runs one job's process under one configuration, and watches its memory from outside.

A worker connects to the Unix socket named by its last argument, and answers each line that it reads
there with a line of JSON. "ready" only waits for a Python worker's imports, and "prepare" starts
CUDA. Any other request is a measurement, answered with the seconds of each of its "steps" and a
lower bound on the process's "launches" so far. The worker exits when the socket closes.
"""

import contextlib
import ctypes
import json
import os
import re
import signal
import socket
import statistics
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

# For each configuration: its name in the tables, and gpuguard's options if it runs under gpuguard.
CONFIGS = {
    "plain": ("plain", None),
    "blocking": ("CUDA_LAUNCH_BLOCKING=1", None),
    "fast": ("fast", "--mode=fast --watch=shim"),
    "fast-no-dump": ("fast, no core dump", "--mode=fast --watch=shim --gpu-dump=off"),
    "fast-cupti": ("fast, CUPTI", "--mode=fast --watch=cupti"),
    "sync": ("sync", "--mode=sync --watch=shim"),
    "sync-cupti": ("sync, CUPTI", "--mode=sync --watch=cupti"),
    "thorough-kernel": ("thorough, one kernel", "--thorough --kernel=*nll_loss_forward*"),
    "thorough-launches": ("thorough, first launch", "--thorough --thorough-launches=1"),
    "thorough": ("thorough", "--thorough"),
    "sanitizer": ("compute-sanitizer", None),
}


class Device:
    """The GPU as NVML sees it, which is beyond gpuguard's reach."""

    def __init__(self, index):
        self.nvml, self.handle = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
        self.call("nvmlInit_v2")
        self.call("nvmlDeviceGetHandleByIndex_v2", index, ctypes.byref(self.handle))

    def call(self, function, *arguments):
        if status := getattr(self.nvml, function)(*arguments):
            raise OSError(f"{function} failed with error {status}")

    def text(self, function, *arguments):
        text = ctypes.create_string_buffer(96)
        self.call(function, *arguments, text, len(text))
        return text.value.decode()

    def used(self):
        total_free_used = (ctypes.c_ulonglong * 3)()
        self.call("nvmlDeviceGetMemoryInfo", self.handle, total_free_used)
        return total_free_used[2]

    @contextlib.contextmanager
    def sampling(self):
        samples, stop = [self.used()], threading.Event()

        def sample():
            while not stop.wait(0.023):  # out of step with any job
                samples.append(self.used())

        thread = threading.Thread(target=sample)
        thread.start()
        try:
            yield samples
        finally:
            stop.set()
            thread.join()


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
                start_new_session=True,
            )

    def launcher(self, build, command):
        if options := CONFIGS[self.config][1]:
            common = ["--json=report.json", "--run-dir=run"]
            if command[0] == sys.executable:
                common.append("--min-guarded=1")  # fails the run if PyTorch's pool stays whole
            return [build / "bin/gpuguard", "run", *options.split(), *common, "--"]
        return {
            "plain": [],
            "blocking": ["env", "CUDA_LAUNCH_BLOCKING=1"],
            # It gives up on a process that has not started CUDA within a minute, unless told.
            "sanitizer": ["compute-sanitizer", "--launch-timeout=0"],
        }[self.config]

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def finish(self):
        """Waits for the exit, and checks that the run was clean and that gpuguard watched it."""
        problems = self.result["problems"]
        watchdog = threading.Timer(self.timeout, self.kill)  # wait(timeout) polls, which is coarse
        watchdog.start()
        status = self.process.wait()
        self.ended = time.perf_counter()
        watchdog.cancel()
        if status:
            problems.append(f"exit status {status}")
        elif CONFIGS[self.config][1]:
            report = json.loads((self.folder / "report.json").read_text())
            coverage = self.result["coverage"] = report["coverage"]
            if coverage["launches"] < self.least_launches:
                problems.append(f"only {coverage['launches']} launches were watched")
            if coverage["unguarded"] * 100 > coverage["guarded"] + coverage["canary_only"]:
                problems.append(f"{coverage['unguarded']} allocations were unguarded")
        if problems:
            self.result["log"] = (self.folder / "log").read_text(errors="replace")[-3000:]


class Worker(Run):
    def __init__(self, build, config, command, folder, timeout):
        folder.mkdir()
        self.server = socket.create_server(str(folder / "socket"), family=socket.AF_UNIX)
        self.server.settimeout(0.2)
        self.connection = None
        super().__init__(build, config, [*command, "socket"], folder, timeout)

    def connect(self):
        deadline = time.monotonic() + self.timeout
        while not self.connection:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise OSError("it did not start")
            with contextlib.suppress(TimeoutError):
                self.connection = self.server.accept()[0]
        self.connection.settimeout(self.timeout)
        peer = self.connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self.pids = {self.process.pid, struct.unpack("3i", peer)[0]}
        self.replies = self.connection.makefile()

    def ask(self, request):
        """The reply; None once the worker has failed."""
        if self.result["problems"]:
            return None
        try:
            if not self.connection:
                self.connect()
            self.connection.sendall(request.encode() + b"\n")
            reply = json.loads(self.replies.readline())
        except (OSError, ValueError) as error:
            reason = error if isinstance(error, OSError) else "it gave no answer"
            self.result["problems"].append(f"{request}: {reason}")
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(2)  # for its last words
            self.kill()
            return None
        self.least_launches = max(self.least_launches, reply.pop("launches", 0))
        return reply

    def measure(self, request):
        reply = self.ask(request)
        if reply and (steps := reply.get("steps")):
            reply = {"median": statistics.median(steps), "least": min(steps), "steps": len(steps)}
        if reply:
            self.result["measurements"][request] = reply

    def host_bytes(self, field):
        """VmHWM or VmRSS, of the worker and of the tool that started it."""
        texts = [Path(f"/proc/{pid}/status").read_text() for pid in self.pids]
        return sum(1024 * int(kb) for kb in re.findall(field + r":\s+(\d+)", "".join(texts)))

    def directory_bytes(self):
        return sum(path.stat().st_size for path in (self.folder / "run").rglob("*"))

    def finish(self):
        if self.connection:
            self.replies.close()
            self.connection.close()
        self.server.close()
        super().finish()
