"""Writes docs/detection.md: what each mode and compute-sanitizer find. Needs a GPU.

python3 tests/programs/bug_table.py BUILD_DIRECTORY [--output FILE] [--jobs N]
"""

import argparse
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from program_catalog import CASES, FOLDER
from program_runner import Setup, executable, run_case

BY_NAME = {case.name: case for case in CASES}
TOOLS = {
    "sync": Setup("gpu", start="run"),
    "fast": Setup("gpu", start="run", mode="fast"),
    "thorough": Setup("gpu", start="run", mode="thorough"),
    "compute-sanitizer": Setup("gpu"),
}
# One program for each class of bug.
ROWS = {
    "off_by_one_write": "Write one element past a buffer",
    "write_before.4000": "Write one element before a buffer",
    "into_neighbour": "Write that reaches the next buffer",
    "far_index": "Write gigabytes past a buffer",
    "wrapped_offset": "Offset that wraps at 32 bits",
    "over_read": "Read past a buffer whose size is a multiple of 256",
    "read_beside.1001": "Read past a buffer, inside its alignment slack",
    "read_beside.-1": "Read one element before a buffer",
    "async_copy": "Asynchronous copy to shared memory that over-reads",
    "allocators.pinned": "Write past pinned host memory",
    "own_pool": "Write past a sub-allocation declared through `gpuguard.h`",
    "cublas_leading_dimension": "Wrong leading dimension given to cuBLAS",
    "copy_overrun.in": "Copy that overruns a buffer",
    "use_after_free": "Use after free, with the size allocated again",
    "use_after_stream_free.0": "Use after a stream-ordered free",
    "use_after_reset": "Use after a device reset",
    "free_races_stream": "Free that races another stream",
    "double_free.device": "Double free",
    "interior_free": "Free of an interior pointer",
    "null_pointer.plain": "Null pointer",
    "host_pointer": "Host pointer",
    "graph_captured.slack": "Write past a buffer, in a graph",
    "graph_freed_buffer.free": "Graph that holds a freed buffer",
    "misaligned": "Misaligned access",
    "shared_out_of_range": "Write far past shared memory",
    "shared_overrun": "Write one element past shared memory",
    "local_out_of_range": "Write far past a local array",
    "local_overrun": "Read just outside the stack frame",
    "device_array": "Write one element past a `__device__` array",
    "stack_overflow": "Stack overflow",
}
# These run with their own --checks, and under each of compute-sanitizer's tools.
FURTHER_TOOLS = {"--checks": Setup("gpu", start="run", mode="thorough")}
SANITIZER_TOOLS = ("memcheck", "initcheck", "racecheck", "synccheck")
FURTHER_ROWS = {
    "unwritten_read.reused": "Read of a reused buffer that nothing has written",
    "unwritten_read.tail": "Read of a tail that the producer missed",
    "unwritten_total": "Atomic add to a total that was never zeroed",
    "unwritten_shared": "Read of shared memory that nothing has written",
    "unwritten_copy": "Copy of an unwritten range to the host, beside a partly filled one",
    "stream_race.event": "Missing wait between two streams",
    "stream_race.early_event": "Event recorded before the work that it should follow",
    "stream_race.legacy_stream": "Default stream beside a non-blocking one",
    "transfer_race.upload": "Upload over a buffer that is still being read",
    "reuse_race": "Freed buffer reused while another stream reads it",
    "shared_race.missing_barrier": "Missing barrier",
    "shared_race.reused_tile": "Tile reused before its last reader is done",
    "global_race.histogram": "Histogram in global memory without atomics",
    "global_race.stencil": "Stencil run in place",
    "wrong_mask.whole_warp": "Warp mask that leaves its thread out",
    "split_barrier": "Halves of a block at different barriers",
}
PAGE = """\
# What each mode finds

Each row is one program in `tests/programs/`, run once under each tool. The sync and fast columns
are with `--rewrite=off`, so they show what guard pages and canaries find.
The default's [checked copies](checked-copies.md) add the other overruns of global memory.
A false alarm is a report on the program's correct twin.

Measured on {machine} with compute-sanitizer {version}, by
`python3 tests/programs/bug_table.py build`.

{table}

## Unwritten memory, races and barriers

gpuguard ran with the one of [`--checks=init`, `streams` and `races`](checks.md) that
fits the bug. The other columns are compute-sanitizer's four tools, with no other option.

{further_table}
"""


def reported(build, case, tool, side):
    """The kinds that the tool reported, or None if it did not run to the end."""
    if tool in ("compute-sanitizer", *SANITIZER_TOOLS):
        wrapper = ["compute-sanitizer", *[f"--tool={tool}"] * (tool in SANITIZER_TOOLS)]
        outcome = run_case(build, case, Setup("gpu"), side, wrapper=wrapper)
        errors = re.search(r"(?:ERROR|RACECHECK) SUMMARY: (\d+)", outcome.stdout)
        return errors and ({"error"} if int(errors[1]) else set())
    outcome = run_case(build, case, (TOOLS | FURTHER_TOOLS)[tool], side)
    if outcome.status in (None, 125) or not outcome.reports:
        return None
    return {finding["kind"] for finding in outcome.findings}


def cell(build, case, tool):
    bug, twin = (reported(build, case, tool, side) for side in ("bug", "twin"))
    if bug is None or twin is None:
        return "did not run"
    if twin:
        return "false alarm"
    if not bug:
        return "**missed**"
    right = {"error", *case.expected(["gpu", "dump"])["kind"].split("|")}
    return "found" if bug & right else ", ".join(f"`{kind}`" for kind in sorted(bug))


def make_table(build, titles, tools, jobs):
    cases = [BY_NAME[name] for name in titles]
    with ThreadPoolExecutor(jobs) as pool:
        cells = [[pool.submit(cell, build, case, tool) for tool in tools] for case in cases]
    rows = [["Bug", "Program", *tools], ["---"] * (2 + len(tools))]
    easy = []
    for case, row in zip(cases, cells, strict=True):
        results = [one.result() for one in row]
        if set(results) == {"found"}:
            easy.append(f"`{case.source.stem}`")
        else:
            rows.append([titles[case.name], f"`{case.source.stem}`", *results])
    table = "\n".join("| " + " | ".join(row) + " |" for row in rows)
    return table + f"\n\nEvery tool found {', '.join(easy)}." * bool(easy)


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("build", type=Path)
    parser.add_argument("--output", type=Path, default=FOLDER.parents[1] / "docs/detection.md")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    for program in ("nvidia-smi", "compute-sanitizer"):
        if not shutil.which(program):
            parser.error(f"{program} is not on PATH")
    for case in map(BY_NAME.get, ROWS | FURTHER_ROWS):
        if not executable(build, case, "gpu").exists():
            parser.error(f"{executable(build, case, 'gpu')} is missing: build gpu_programs")

    gpus = output_of("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")
    machine = gpus.splitlines()[0].replace(", ", ", driver ")
    version = re.search(r"Version (\S+)", output_of("compute-sanitizer", "--version"))[1]

    table = make_table(build, ROWS, TOOLS, arguments.jobs)
    further = make_table(build, FURTHER_ROWS, [*FURTHER_TOOLS, *SANITIZER_TOOLS], arguments.jobs)
    text = PAGE.format(machine=machine, version=version, table=table, further_table=further)
    arguments.output.write_text(text)


if __name__ == "__main__":
    main()
