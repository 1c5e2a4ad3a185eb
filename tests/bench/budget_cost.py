#!/usr/bin/env python3
"""Times training jobs under --thorough-budget=5, and ends each with a new kernel's over-read.

python3 budget_cost.py BUILD [JOB...]

A process would save up its share while it waits for its turn. So the budget's turn is one long one,
between two of the plain job.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time

JOBS = ("transformer", "resnet", "varied")
OPTIONS = ("--mode=fast", "--thorough", "--thorough-budget=5")
SETTLING, PLAIN_TURN, BUDGET_PART, BUDGET_PARTS, STEPS_BEFORE_BUG = 5, 2, 2, 5, 200


def work(name):
    """Answers each line of seconds with the mean time of the steps that it took meanwhile."""
    import torch
    import torch_jobs

    torch_jobs.import_for(name)  # which can take the whole of SETTLING, and needs no GPU
    step, taken = None, 0
    for request in sys.stdin:
        if request.strip() == "over-read":
            from triton_over_read import over_read

            for _ in range(STEPS_BEFORE_BUG - taken):
                step()
            over_read()
            break
        start, before = time.perf_counter(), taken
        if not step:
            torch.manual_seed(0)
            with torch.device("cuda"):
                step = torch_jobs.JOBS[name](tiny=False)
        while taken == before or time.perf_counter() < start + float(request):
            step()
            torch.cuda.synchronize()
            taken += 1
        print((time.perf_counter() - start) / (taken - before), flush=True)


def turn(worker, seconds):
    print(seconds, file=worker.stdin, flush=True)
    if not (answer := worker.stdout.readline()):
        sys.exit(f"{' '.join(worker.args)} ended before its turn did.")
    return float(answer)


def measure(build, name, report):
    """Returns whether the over-read, and nothing else, was found."""
    job = [sys.executable, __file__, "--work", name]
    guarded = [f"{build}/bin/gpuguard", "run", *OPTIONS, f"--json={report}", "--", *job]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(job, **pipes) as plain, subprocess.Popen(guarded, **pipes) as budget:
        turn(plain, PLAIN_TURN)
        plain_times = [turn(plain, PLAIN_TURN)]
        turn(budget, SETTLING)
        parts = [turn(budget, BUDGET_PART) for _ in range(BUDGET_PARTS)]
        budget.communicate("over-read\n")
        plain_times.append(turn(plain, PLAIN_TURN))
    budget_time = statistics.harmonic_mean(parts)  # the parts are equal in time, not in steps
    with open(report) as file:
        result = json.load(file)
    found = [finding["kernel"]["name"] for finding in result["findings"]] == ["copy_one_more"]
    print(
        f"{name}: {1000 * budget_time:.1f} ms a step "
        f"({', '.join(f'{1000 * part:.1f}' for part in parts)} in each {BUDGET_PART} s), "
        f"{budget_time / statistics.mean(plain_times):.2f} times plain "
        f"({1000 * plain_times[0]:.1f} before, {1000 * plain_times[1]:.1f} after); "
        f"over-read {'found' if found else 'NOT found alone'}; {result['coverage']['budget']}",
        flush=True,
    )
    return found


def main(build, *names):
    with tempfile.TemporaryDirectory() as folder:
        found = [measure(build, name, f"{folder}/{name}.json") for name in names or JOBS]
    return not all(found)


if __name__ == "__main__":
    sys.exit(work(sys.argv[2]) if sys.argv[1] == "--work" else main(*sys.argv[1:]))
