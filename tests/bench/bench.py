#!/usr/bin/env python3
"""Times each job under each configuration, side by side. docs/performance.md gives the method."""

import argparse
import contextlib
import datetime
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import bench_report
from bench_workers import CONFIGS, Device, Run, Worker

HERE = Path(__file__).resolve().parent
TORCH_GROUPS = {
    "transformer": ["transformer"],
    "resnet": ["resnet"],
    "small": ["mlp", "decode", "graph", "matmul"],
}
JOBS = [*(job for jobs in TORCH_GROUPS.values() for job in jobs), "loops", "startup", "soak"]
TORCH_ONLY = ("thorough-kernel", "thorough-launches")
STARTUP_ROUNDS, SOAK_PARTS = 3, 10


class Benchmark:
    def __init__(self, options, folder, cleanup):
        self.options, self.folder, self.cleanup = options, folder, cleanup
        self.loops = [options.build / "bench/loops"]
        self.loop_configs = [config for config in options.configs if config not in TORCH_ONLY]
        self.began = time.monotonic()
        self.device = Device(options.device)
        name = self.device.text("nvmlDeviceGetName", self.device.handle)
        driver = self.device.text("nvmlSystemGetDriverVersion")
        os.environ["CUDA_VISIBLE_DEVICES"] = self.device.text(
            "nvmlDeviceGetUUID", self.device.handle
        )
        machine = f"{name}, driver {driver}, {len(os.sched_getaffinity(0))} cores"
        self.data = {"machine": machine, "date": str(datetime.date.today()), "groups": {}}

    def start(self, kind, group, config, command):
        folder = self.folder / f"{group}-{config}"
        run = kind(self.options.build, config, command, folder, self.options.timeout)
        self.cleanup.callback(run.kill)
        return run

    def save(self, group, run):
        self.data["groups"].setdefault(group, {})[run.config] = run.result
        self.options.json.write_text(json.dumps(self.data, indent=1) + "\n")
        medians = [f"{m.get('median', 0) * 1e3:.4g}" for m in run.result["measurements"].values()]
        words = [group, run.config, *medians, "ms" if medians else "", *run.result["problems"]]
        print(f"[{time.monotonic() - self.began:3.0f} s]", *words, flush=True)

    def take_turns(self, group, workers, requests):
        with ThreadPoolExecutor(len(workers) or 1) as pool:
            list(pool.map(lambda worker: worker.ask("prepare"), workers))
        self.soaking.result()
        for worker in workers:
            with self.device.sampling() as samples:
                for request in requests:
                    worker.measure(request)
            if not worker.result["problems"]:
                worker.result["host_bytes"] = worker.host_bytes("VmHWM")
            worker.finish()
            # The others were idle, so what is in use now was theirs all along.
            time.sleep(0.05)
            worker.result["device_bytes"] = max(samples) - self.device.used()
            self.save(group, worker)

    def soak(self):
        if "soak" not in self.options.jobs:
            return
        worker = self.start(Worker, "soak", "fast", self.loops)
        part = self.options.soak_launches // SOAK_PARTS
        samples = worker.result["samples"] = []
        worker.ask("prepare")
        while len(samples) < SOAK_PARTS and worker.ask(f"soak:{part}"):
            sizes = {"host": worker.host_bytes("VmRSS"), "directory": worker.directory_bytes()}
            samples.append({"launches": part * (len(samples) + 1), **sizes})
        worker.finish()
        self.save("soak", worker)

    def startup(self):
        seconds = {config: [] for config in self.loop_configs}
        failed = {}
        # An idle context keeps the driver awake, as the persistence daemon would.
        keeper = self.start(Worker, "keeper", "plain", self.loops)
        keeper.ask("prepare")
        for round_number in range(1, STARTUP_ROUNDS + 1):
            for config, times in seconds.items():
                start = time.perf_counter()
                run = self.start(Run, f"startup{round_number}", config, self.loops)
                run.finish()
                times.append(run.ended - start)
                if run.result["problems"]:
                    failed[config] = run
                if round_number == STARTUP_ROUNDS:
                    entry = {"median": statistics.median(times), "least": min(times)}
                    run.result["measurements"]["startup"] = entry
                    self.save("startup", failed.get(config, run))
        keeper.finish()

    def run(self):
        jobs, turns = self.options.jobs, []
        # Nothing is timed until the soak is over, so it can share the machine with the imports.
        self.soaking = ThreadPoolExecutor(1).submit(self.soak)
        for group, members in TORCH_GROUPS.items():
            if chosen := [job for job in members if job in jobs]:
                command = [sys.executable, HERE / "torch_jobs.py", *chosen]
                workers = [self.start(Worker, group, c, command) for c in self.options.configs]
                turns.append((group, workers, chosen))
        for _, workers, _ in turns:
            for worker in workers:
                worker.ask("ready")
        for turn in turns:
            self.take_turns(*turn)
        self.soaking.result()
        if "loops" in jobs:
            workers = [self.start(Worker, "loops", c, self.loops) for c in self.loop_configs]
            self.take_turns("loops", workers, bench_report.LOOP_REQUESTS)
        if "startup" in jobs:
            self.startup()


def subset_of(choices):
    def parse(text):
        if unknown := set(text.split(",")) - set(choices):
            raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not among {','.join(choices)}")
        return [choice for choice in choices if choice in text.split(",")]

    return {"type": parse, "default": list(choices), "help": "some of " + ", ".join(choices)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    build = os.environ.get("GPUGUARD_TEST_BUILD", HERE.parent.parent / "build")
    parser.add_argument("--build", type=Path, default=build, help="the build directory")
    parser.add_argument("--jobs", **subset_of(JOBS))
    parser.add_argument("--configs", **subset_of(CONFIGS))
    parser.add_argument("--json", type=Path, default="bench.json", help="written as it goes")
    parser.add_argument("--device", type=int, default=0, help="as nvidia-smi counts")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for any one request")
    parser.add_argument("--soak-launches", type=int, default=10_000_000)
    options = parser.parse_args()
    options.build = options.build.resolve()
    for needed in ("bin/gpuguard", "bench/loops"):
        if not (options.build / needed).exists():
            parser.error(f"{options.build / needed} does not exist: build first, or give --build")
    if "sanitizer" in options.configs and not shutil.which("compute-sanitizer"):
        parser.error("compute-sanitizer is not on PATH: add it, or leave it out of --configs")

    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as cleanup:
        try:
            benchmark = Benchmark(options, Path(folder), cleanup)
        except OSError as error:
            parser.error(f"the benchmark needs an NVIDIA GPU: {error}")
        benchmark.run()
    results = bench_report.Results([benchmark.data])
    print("", results.times(), results.memory(), results.targets(), results.remarks(), sep="\n\n")
    failed = [(group, config, run) for group, config, run in results.runs() if run["problems"]]
    for group, config, run in failed[:3]:
        print(f"\n{group} under {config}: {run['problems']}\n{run['log'][-1000:]}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
