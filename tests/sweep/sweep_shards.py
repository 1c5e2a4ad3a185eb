"""Runs one mode of the sweep: keeps its workers fed, and replaces those that die."""

import asyncio
import contextlib
import dataclasses
import itertools
import json
import os
import signal
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from sweep_plan import Plan

WORKER = Path(__file__).resolve().with_name("sweep_worker.py")
MODES = {"default": [], "fast": ["--mode=fast"], "thorough": ["--thorough"]}
# How long the samples that are running at the time limit get to finish.
GRACE_SECONDS = 5


@dataclass
class Life:
    """One `gpuguard run` of a worker. `ending` is "done", "cut", "hung" or "died"."""

    log: Path
    pid: int = 0
    ready: bool = False
    label: str = ""
    ending: str = "done"
    status: int | None = None
    report: dict | None = None


@dataclass
class Results:
    plan: Plan | None = None
    lives: list = field(default_factory=list)
    ran: set = field(default_factory=set)
    backward: set = field(default_factory=set)
    raised: dict = field(default_factory=dict)
    abandoned: list = field(default_factory=list)
    first_ready: float = 0.0
    seconds: float = 0.0


class Shards:
    def __init__(self, settings, mode):
        self.settings, self.mode = settings, mode
        self.start = time.monotonic()
        self.deadline = self.start + settings.seconds
        self.results = Results()

    def command(self, report):
        settings = self.settings
        options = [*MODES[self.mode], *settings.options, f"--json={report}".replace("%", "%%")]
        worker = [WORKER, settings.operators, str(settings.seed), str(self.deadline)]
        return [settings.build / "bin/gpuguard", "run", *options, "--", sys.executable, *worker]

    async def hear(self, process, life, awaited):
        """Notes the worker's messages up to one with this key, and returns that key's value."""
        while True:
            left = self.deadline + GRACE_SECONDS - time.monotonic()
            patience = min(left, self.settings.patience) if life.ready else left
            line = await asyncio.wait_for(process.stdout.readline(), patience)
            if not line.endswith(b"\n"):
                raise EOFError
            message = json.loads(line)
            life.pid = message.get("pid", life.pid)
            life.label = message.get("began", life.label)
            if "ran" in message:
                self.results.ran.add(message["ran"])
            if message.get("backward"):
                self.results.backward.add(message["ran"])
            if "raised" in message:
                self.results.raised[message["raised"]] = message["error"]
            if awaited in message:
                return message[awaited]

    async def feed(self, process, life):
        results, task = self.results, None
        try:
            catalog = await self.hear(process, life, "catalog")
            life.ready = True
            if not results.plan:
                results.plan = Plan(catalog, self.settings.seed, self.settings.only)
                results.first_ready = time.monotonic() - self.start
            while time.monotonic() < self.deadline and (task := results.plan.take()):
                process.stdin.write(json.dumps(dataclasses.asdict(task)).encode() + b"\n")
                if (left := await self.hear(process, life, "left")) is not None:
                    results.plan.resume_later(task, left)
        except asyncio.TimeoutError:
            life.ending = "cut" if time.monotonic() >= self.deadline + GRACE_SECONDS else "hung"
        except EOFError:
            life.ending = "died"
        if task and life.ending == "cut":
            results.plan.resume_later(task, task.start)
        elif task and life.ending != "done":
            # Its other samples would most likely end the same way, and a new worker is costly.
            results.abandoned.append(task)

    async def finish(self, process, life):
        """Only the worker is killed, so that gpuguard still writes its report."""
        process.stdin.close()
        if life.ending in ("done", "died"):
            try:
                return await asyncio.wait_for(process.wait(), self.settings.patience)
            except asyncio.TimeoutError:
                life.ending = "hung"
        with contextlib.suppress(ProcessLookupError):
            os.kill(life.pid or process.pid, signal.SIGKILL)
        return await process.wait()

    async def live(self, name):
        life = Life(self.settings.output / f"{name}.log")
        report = life.log.with_suffix(".json")
        report.unlink(missing_ok=True)
        with life.log.open("w") as log:
            pipe = asyncio.subprocess.PIPE
            process = await asyncio.create_subprocess_exec(
                *self.command(report), stdin=pipe, stdout=pipe, stderr=log, limit=1 << 24
            )
        try:
            await self.feed(process, life)
        finally:
            life.status = await self.finish(process, life)
        life.report = json.loads(report.read_text()) if report.exists() else None
        self.results.lives.append(life)
        return life

    async def shard(self, number):
        for attempt in itertools.count(1):
            life = await self.live(f"{self.mode}-{number}-{attempt}")
            if not (life.ready and self.results.plan.waiting and time.monotonic() < self.deadline):
                return

    async def run(self):
        shards = map(self.shard, range(1, self.settings.shards + 1))
        for error in await asyncio.gather(*shards, return_exceptions=True):
            if error:
                raise error
        self.results.seconds = time.monotonic() - self.start
        return self.results


def run_mode(settings, mode):
    return asyncio.run(Shards(settings, mode).run())
