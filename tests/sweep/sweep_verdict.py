"""Judges what one mode of the sweep gave, and says it."""

import json
import re
from fnmatch import fnmatchcase

from sweep_plan import split_label

# An operator may refuse a sample, but an error from the driver or a library could be our doing.
DEVICE_ERROR = re.compile(r"CUDA (driver )?error|out of memory|_STATUS_|cu[A-Za-z]+ error")
RACE_KEYS = {"name", "evidence", "kernels", "kind"}
BUG_KEYS = RACE_KEYS | {"dtypes", "side", "bytes"}


def read_known_bugs(path):
    bugs = json.loads(path.read_text(encoding="utf-8-sig"))
    for bug in bugs:
        keys = RACE_KEYS if bug.get("kind") == "data-race" else BUG_KEYS
        if set(bug) != keys or not all(bug.values()):
            raise ValueError(f"{path}: each bug needs exactly {', '.join(sorted(keys))}")
    return bugs


def kernels_of(finding):
    launches = [finding["kernel"]] if finding["kernel"] else finding["candidates"]
    return [launch["name"] or "an unknown kernel" for launch in launches]


def describe(finding):
    names = kernels_of(finding) or [finding["api"] or "an unknown place"]
    place = names[0][:120] if len(names) == 1 else f"one of {len(names)} launches"
    return f"{finding['kind']} in {place}: {finding['summary']}"


def is_instance(bug, finding, label):
    """`bytes` is how far from the buffer the bug can reach."""
    in_kernel = any(fnmatchcase(n, glob) for n in kernels_of(finding) for glob in bug["kernels"])
    if bug["kind"] == "data-race":
        return in_kernel and finding["kind"] == bug["kind"]
    if finding["distance"] is None or finding["size"] is None:
        return False
    reach = finding["distance"] + (finding["size"] if finding["side"] == "after" else 0)
    return (
        split_label(label)[1] in bug["dtypes"]
        and in_kernel
        and (finding["kind"], finding["side"]) == (bug["kind"], bug["side"])
        and reach <= bug["bytes"]
    )


def findings_of(life):
    """gpuguard merges a finding's repeats, which can come from different samples."""
    for finding in life.report["findings"] if life.report else []:
        for occurrence in finding["occurrences"]:
            yield finding, occurrence["test"] or ""


def troubles_of(life):
    """What went wrong with a worker, other than findings. Yields the label and the text."""
    faulted = any(finding["fatal"] for finding, _ in findings_of(life))
    if life.ending == "died" and not life.ready:
        last_words = life.log.read_text(errors="replace").strip().splitlines()[-12:]
        yield "", "\n    ".join(["a worker could not start:", *last_words])
    elif life.ending in ("died", "hung") and not faulted:
        yield life.label, f"the worker {life.ending} with no fault, status {life.status}"
    elif life.ready and not life.report:
        yield "", f"gpuguard wrote no report, status {life.status}"
    elif life.ending == "done" and life.status and not any(findings_of(life)):
        yield "", f"the worker ended with status {life.status}"
    if life.ready and life.report:
        yield from (("", f"gpuguard: {problem}") for problem in life.report["problems"])


def coverage(results, key):
    return sum(life.report["coverage"][key] for life in results.lives if life.report)


def counts(results):
    plan = results.plan
    tried = {split_label(label)[0] for label in [*results.ran, *results.raised]}
    ran = {split_label(label)[0] for label in results.ran}
    cut = {(task.operator, task.dtype) for task in plan.waiting}
    unreached = {task.operator for task in plan.waiting} - tried
    buffers = sum(coverage(results, key) for key in ("guarded", "canary_only", "unguarded"))
    return [
        f"ran {len(results.ran):,} samples ({len(results.backward):,} also backward) of "
        f"{len(ran):,} of {len(plan.operators):,} operators in {results.seconds:.0f} s, "
        f"{results.first_ready:.0f} s of it start-up; {len(results.raised):,} more samples raised",
        f"the time limit cut {len(unreached):,} operators wholly, and {len(cut):,} of "
        f"{len(plan.pairs):,} pairs of operator and dtype wholly or in part; "
        f"{len(results.abandoned):,} pairs were given up after a fault, crash or hang",
        f"guarded {coverage(results, 'guarded'):,} of {buffers:,} allocations; "
        f"watched {coverage(results, 'launches'):,} launches",
    ]


def failure_lines(failures, rerun):
    """One entry for the samples of an operator and dtype that fail alike."""
    groups = {}
    for label, text, log in failures:
        groups.setdefault((*split_label(label)[:2], text), {})[label] = log
    for (_, _, text), logs in sorted(groups.items()):
        first, *others = sorted(logs, key=lambda label: (len(label), label))
        yield f"FAILED {first}: {text}" if first else f"FAILED: {text}"
        if others:
            yield f"    also in samples {' '.join(split_label(label)[2] for label in others)}"
        if logs[first]:
            yield f"    log: {logs[first]}"
        if first:
            yield f"    rerun: {rerun(first)}"


def judge(results, known_bugs, rerun):
    """Returns the lines to print, and whether any is a failure. `rerun` makes a command."""
    failures, known = [], {}
    for life in results.lives:
        for finding, label in findings_of(life):
            bug = next((bug for bug in known_bugs if is_instance(bug, finding, label)), None)
            if bug:
                known.setdefault(bug["name"], []).append(label)
            else:
                failures.append((label, describe(finding), life.log))
        failures += [(label, text, life.log) for label, text in troubles_of(life)]
    for label, error in sorted(results.raised.items()):
        if DEVICE_ERROR.search(error):
            failures.append((label, error.splitlines()[0], None))
    if not results.plan:
        failures.append(("", "no sample ran: no worker had started within the time limit", None))
    elif not results.ran:
        failures.append(("", "no sample ran", None))
    elif not coverage(results, "guarded") or not coverage(results, "launches"):
        failures.append(("", "gpuguard guarded no allocation, or watched no launch", None))

    lines = counts(results) if results.plan else []
    lines += [f"known: {name}: {' '.join(sorted(labels))}" for name, labels in known.items()]
    return lines + list(failure_lines(failures, rerun)), bool(failures)
