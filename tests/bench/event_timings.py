#!/usr/bin/env python3
"""Times three small kernels as Triton's autotuner does, plain and under gpuguard, in turns.

python3 event_timings.py BUILD
"""

import subprocess
import sys

ROUNDS = 3
SIZES = (1 << 20, 1 << 22, 1 << 23)


def measure():
    import torch
    from triton.testing import do_bench

    tensors = [torch.ones(size, device="cuda") for size in SIZES]
    for _ in sys.stdin:
        times = (do_bench(x.neg_, warmup=5, rep=30, return_mode="median") for x in tensors)
        print(*(f"{1000 * time:.1f}" for time in times), flush=True)


def main(build):
    job, guard = [sys.executable, __file__, "--measure"], [f"{build}/bin/gpuguard", "run"]
    commands = {"plain": job} | {m: [*guard, f"--mode={m}", "--", *job] for m in ("fast", "sync")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = {name: subprocess.Popen(command, **pipes) for name, command in commands.items()}
    for number in range(ROUNDS + 1):
        for name, worker in workers.items():
            print(file=worker.stdin, flush=True)
            times = worker.stdout.readline().strip()
            if number:  # the first round overlaps the others' start
                print(f"{name}: {times} microseconds")
    for worker in workers.values():
        worker.communicate()
    return any(worker.returncode for worker in workers.values())


if __name__ == "__main__":
    sys.exit(measure() if sys.argv[1] == "--measure" else main(sys.argv[1]))
