"""Runs one framework's random steps in several threads, and prints a line of JSON for each.

    python soak_worker.py FRAMEWORK SEED THREADS SECONDS STEPS

A step depends only on the seed, its thread and its number, so any two runs can be compared.
"""

import importlib
import itertools
import json
import os
import sys
import threading
import time
import traceback

import numpy


class Chance:
    def __init__(self, *seeds):
        self.generator = numpy.random.default_rng(seeds)

    def size(self, most):
        """As often small as large."""
        return int(most ** self.generator.random()) + 1

    def values(self, *shape):
        return self.generator.standard_normal(shape, numpy.float32)

    def indices(self, count, limit):
        return self.generator.integers(limit, size=count)


def digest(result):
    """Two sums that rounding hardly moves. The second depends on where each value is."""
    values = numpy.abs(result).astype(numpy.float64).ravel()
    return [float(values.sum()), float(values @ numpy.linspace(0, 1, values.size))]


def work(job, seed, thread, end, steps, all_done):
    lane = job.Lane(thread)
    for step in range(steps) if steps else itertools.count():
        # In turn, so that a short run has every operation.
        operation = job.OPERATIONS[(step + 3 * thread) % len(job.OPERATIONS)]
        line = {"step": f"{thread}.{step}", "operation": operation.__name__}
        try:
            line["result"] = digest(lane.run(operation, Chance(seed, thread, step)))
        except Exception:
            line["error"] = traceback.format_exc(limit=-3)
        os.write(1, f"{json.dumps(line)}\n".encode())
        if "error" in line or time.time() > end:
            break
    all_done.wait()  # a thread's cuFFT plans go when it does


def main():
    framework, seed, threads, seconds, steps = sys.argv[1:]
    job = importlib.import_module(f"soak_{framework}")
    end = time.time() + float(seconds)
    all_done = threading.Barrier(int(threads))
    workers = [
        threading.Thread(target=work, args=(job, int(seed), thread, end, int(steps), all_done))
        for thread in range(int(threads))
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


if __name__ == "__main__":
    main()
