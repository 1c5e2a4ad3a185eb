"""Times a tiled matrix product under --checks=races, in turns with compute-sanitizer's racecheck.

python3 tests/bench/race_cost.py BUILD [--turns=N] [--side=N]

It needs nvcc. The first launch pays for patching and has the most pauses, so it is shown apart.
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path


def launch_times(command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return [float(time) for time in re.findall(r"^launch (\S+)", done.stdout, re.MULTILINE)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--turns", type=int, default=2)
    parser.add_argument("--side", type=int, default=512, help="a multiple of 16")
    options = parser.parse_args()
    gpuguard = [options.build / "bin/gpuguard", "run"]
    tools = {
        "plain": [],
        "--thorough": [*gpuguard, "--thorough", "--"],
        "--checks=races": [*gpuguard, "--checks=races", "--"],
        "racecheck": ["compute-sanitizer", "--tool=racecheck"],
    }
    times = {name: [] for name in tools}
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("tiled_product.cu"), f"{folder}/product"
        subprocess.run(["nvcc", "-arch=native", "-lineinfo", source, "-o", program], check=True)
        for _ in range(options.turns):
            for name, tool in tools.items():
                times[name].append(launch_times([*tool, program, str(options.side), "2"]))
    for name, turns in times.items():
        spans = [f"{min(each):.2f} to {max(each):.2f}" for each in zip(*turns, strict=True)]
        print(f"{name}: first launch {spans[0]} ms, second {spans[1]} ms")


if __name__ == "__main__":
    main()
