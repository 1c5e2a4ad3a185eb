"""Runs threaded PyTorch, CuPy and JAX jobs side by side on a GPU, plain and in every mode.

Each must be silent, and get the plain run's results. It prints a line for each run.
"""

import argparse
import dataclasses
import json
import math
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
sys.path.insert(0, str(FOLDER.parent / "frameworks"))

from framework_runs import Program, Runner  # noqa: E402

FRAMEWORKS = ("torch", "cupy", "jax")
# The mode of framework_runs.py, and more options.
MODES = {
    "sync": ("sync",),
    "fast": ("fast",),
    "thorough": ("thorough",),
    "checks": ("checks",),
    "init": ("init",),
    "nan": ("nan",),
    "budget": ("fast", "--thorough=yes", "--thorough-budget=5"),
}
# Libraries may add up in another order when a buffer's alignment differs.
TOLERANCE = 1e-3


@dataclasses.dataclass(frozen=True)
class Job(Program):
    def command(self):
        return [sys.executable, str(FOLDER / "soak_worker.py"), self.module, *self.arguments]


def steps_of(outcome):
    lines = (json.loads(line) for line in outcome.stdout.splitlines() if line[:8] == '{"step":')
    return {line["step"]: line for line in lines}


def is_close(one, other):
    return all(math.isclose(a, b, rel_tol=TOLERANCE) for a, b in zip(one, other, strict=True))


def judge(outcome, plain):
    """Returns how many steps both runs finished, and what is wrong."""
    faults = [f"status {outcome.status}"] if outcome.status != 0 else []
    faults += [f"{finding['kind']}: {finding['summary']}" for finding in outcome.findings]
    compared, expected = 0, steps_of(plain)
    for name, step in steps_of(outcome).items():
        due = expected.get(name, {}).get("result")
        if "error" in step:
            faults.append(f"step {name}, {step['operation']}: {step['error']}")
        elif due:
            compared += 1
            if not is_close(step["result"], due):
                faults.append(f"step {name}, {step['operation']}: {step['result']}, not {due}")
    return compared, faults + ([] if compared else ["no step could be compared"])


def soak(options):
    """Returns whether all went well."""
    runner = Runner(options.build.resolve(), None, options.seconds + options.grace)
    limits = tuple(map(str, (options.seed, options.threads, options.seconds, options.steps)))

    def run(framework, mode):
        name, *more = MODES.get(mode, (None,))
        job = Job(framework, (), (framework,), limits, ("--min-guarded=1", *more))
        with tempfile.TemporaryDirectory(prefix="soak-") as folder:
            return runner.execute(job, name and (name, "run"), Path(folder))

    well = True
    with ThreadPoolExecutor(options.processes) as pool:
        runs = {
            (framework, mode): pool.submit(run, framework, mode)
            for mode in ("plain", *options.modes)
            for framework in options.frameworks
        }
        for (framework, mode), future in runs.items():
            outcome = future.result()
            compared, faults = judge(outcome, runs[framework, "plain"].result())
            verdict = "FAILED" if faults else "passed"
            print(f"{framework}, {mode}: {verdict}, {compared} steps in {outcome.seconds:.0f} s")
            print(*faults[:5], outcome.describe(80) if faults else "", sep="\n", flush=True)
            well &= not faults
    return well


def parse(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("build", type=Path)
    parser.add_argument("--seconds", type=float, default=60, help="for each run, after its imports")
    parser.add_argument("--steps", type=int, default=0, help="for each thread; 0 is no limit")
    parser.add_argument("--grace", type=float, default=120, help="for imports and the last step")
    parser.add_argument("--seed", type=int, default=0, help="of the sizes and values")
    parser.add_argument("--threads", type=int, default=4, help="in each process")
    parser.add_argument("--processes", type=int, default=8, help="at a time")
    parser.add_argument("--frameworks", nargs="+", choices=FRAMEWORKS, default=FRAMEWORKS)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    return parser.parse_args(arguments)


if __name__ == "__main__":
    sys.exit(not soak(parse()))
