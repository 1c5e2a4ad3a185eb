"""Times what explaining adds to a finding, in turns with --explain=no.

python3 tests/bench/explain_cost.py BUILD [--turns=N] [--target=sim]
"""

import argparse
import os
import subprocess
import time
from pathlib import Path

# Each program's arguments, and what its report must say once it is explained.
CASES = {
    "A bad index into 1 GiB": (["bad_entry", "bug", "gibibyte"], "came from element"),
    "A canary, for its line": (["off_by_one_write", "bug"], "running the launch again"),
}


def seconds(build: Path, target: str, case: str, explain: str) -> float:
    (name, *arguments), wanted = CASES[case]
    command = [build / "bin/gpuguard", "run", f"--explain={explain}", "--"]
    command += [build / "programs" / target / name, *arguments]
    simulated = {"LD_LIBRARY_PATH": str(build / "sim"), "CUDA_HOME": str(build / "sim")}
    variables = dict(os.environ) | (simulated if target == "sim" else {})
    start = time.monotonic()
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    if done.returncode != 86 or (wanted in done.stderr) != (explain == "yes"):
        raise SystemExit(f"{case}, with --explain={explain}, gave:\n{done.stderr}")
    return time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--target", choices=["gpu", "sim"], default="gpu")
    options = parser.parse_args()
    for case in CASES:
        run = (options.build.resolve(), options.target, case)
        added = [seconds(*run, "yes") - seconds(*run, "no") for _ in range(options.turns)]
        print(f"{case}: adds {min(added):.2f} to {max(added):.2f} s")


if __name__ == "__main__":
    main()
