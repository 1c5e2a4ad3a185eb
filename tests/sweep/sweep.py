"""Runs PyTorch's operator samples under gpuguard, and fails on any finding but a known real bug.

Exits with 0 for a pass, 1 for a failure, and 2 for a bad command line.
"""

import argparse
import functools
import json
import math
import os
import re
import shlex
import tempfile
from pathlib import Path

from sweep_shards import MODES, run_mode
from sweep_verdict import judge, read_known_bugs

FOLDER = Path(__file__).resolve().parent
ROOT = FOLDER.parents[1]
PATHS = {
    "build": Path(os.environ.get("GPUGUARD_TEST_BUILD", ROOT / "build")),
    "operators": FOLDER / "opinfo_operators.py",
    "known": FOLDER / "known_bugs.json",
}


def above_zero(kind):
    def positive_number(text):
        if not 0 < kind(text) < math.inf:
            raise ValueError(text)
        return kind(text)

    return positive_number


def sample_label(text):
    if not re.fullmatch(r"[^:]+(:[^:]+(:[0-9]+)?)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not OPERATOR[:DTYPE[:SAMPLE]]")
    return text


def make_parser():
    parser = argparse.ArgumentParser(prog="scripts/sweep", description=__doc__)
    add, seconds = parser.add_argument, above_zero(float)
    add("--mode", action="append", choices=MODES, help="can be repeated (default: all three)")
    add("--seconds", type=seconds, default=180, help="for each mode, with start-up (default: 180)")
    add("--shards", type=above_zero(int), default=8, help="processes on the GPU (default: 8)")
    add("--seed", type=int, default=0, help="for the order and the samples' values (default: 0)")
    add("--only", action="append", type=sample_label, metavar="OPERATOR[:DTYPE[:SAMPLE]]")
    add("--patience", type=seconds, default=90, help="a sample's seconds until it counts as hung")
    add("--output", type=Path, help="folder for logs and reports (default: a new temporary one)")
    add("--build", type=Path, help="gpuguard's build (default: GPUGUARD_TEST_BUILD, or build/)")
    add("--operators", type=Path, help="a Python file to use in place of opinfo_operators.py")
    add("--known", type=Path, help="a list of real bugs to use in place of known_bugs.json")
    add("options", nargs="*", metavar="-- OPTION", help="more options for gpuguard run")
    parser.set_defaults(**PATHS)
    return parser


def rerun_command(settings, mode, label):
    words = [f"--mode={mode}", f"--seed={settings.seed}", "--shards=1", f"--only={label}"]
    for name, usual in PATHS.items():
        if getattr(settings, name) != usual:
            words.append(f"--{name}={getattr(settings, name)}")
    if settings.options:
        words += ["--", *settings.options]
    return shlex.join([os.path.relpath(ROOT / "scripts/sweep"), *words])


def sweep(settings):
    """Returns the modes that failed."""
    for path in (settings.build / "bin/gpuguard", settings.operators):
        if not path.is_file():
            raise ValueError(f"{path} does not exist")
    known_bugs = read_known_bugs(settings.known)
    settings.output = settings.output or Path(tempfile.mkdtemp(prefix="gpuguard-sweep-"))
    settings.output.mkdir(parents=True, exist_ok=True)
    failures = []
    for mode in settings.mode or MODES:
        print(f"== {mode}, seed {settings.seed}, {settings.shards} shards", flush=True)
        results = run_mode(settings, mode)
        (settings.output / f"{mode}-raised.json").write_text(json.dumps(results.raised, indent=1))
        lines, failed = judge(results, known_bugs, functools.partial(rerun_command, settings, mode))
        print(*lines, sep="\n", flush=True)
        failures += [mode] * failed
    verdict = f"failed in mode {', '.join(failures)}" if failures else "passed"
    print(f"sweep: {verdict}; logs in {settings.output}")
    return failures


if __name__ == "__main__":
    parser = make_parser()
    try:
        parser.exit(1 if sweep(parser.parse_args()) else 0)
    except (ValueError, OSError) as error:
        parser.exit(2, f"sweep: {error}\n")
