"""Compares what a run gave with what its program expects. Each check yields the differences."""

import os
import re
from pathlib import Path

PAGE = int(os.environ.get("QEMU_PAGESIZE", os.sysconf("SC_PAGESIZE")))
REPORT_LINES = 30
HINTS = {
    "distinct": r"indices distinct",
    "atomics": r"atomics",
    "threads": r"threads.*elements",
    "wrap": r"32-bit",
    "index": r"index (of )?-1",
    "failed": r"allocation.*failed",
    "race": r"before the free",
    "graph": r"A graph keeps",
    "peer": r"peer access",
    "wait": r"cudaStreamWaitEvent",
    "early": r"Call cudaGridDependencySynchronize",
    "edge": r"an edge between the two nodes",
    "result": r"before using the result",
    "lanes": r"__syncwarp",
    "refill": r"before refilling",
    "source": r"again in each replay",
    "marked": r"marked as allocated",
    "barrier": r"Put a barrier",
    "mask": r"The mask has to name",
    "branch": r"out of the branch",
    "stack": r"cudaLimitStackSize",
}
FIELDS = {
    "kind": "kind",
    "access": "access",
    "count": "count",
    "precision": "precision",
    "node": "kernel.graph.node",
    "size": "allocation.size",
    "argument": "allocation.argument",
    "device": "allocation.device",
}
SITE_FIELDS = {"block": "site.block", "thread": "site.thread"}
STACKS = {
    "launch": "stack",
    "call": "stack",
    "alloc": "allocation.stack",
    "free": "allocation.free_stack",
    "mark": "mark_stack",
    "capture": "kernel.graph.capture_stack",
}
# On a GPU, --thorough and the hardware can each see another thread's access first.
THOROUGH_KEYS = ("kind", "kernel", "size")
# These say how a finding was made, and not what it tells.
MEANS_KEYS = ("precision", "rerun", "count")


def field(document, path):
    for key in path.split("."):
        document = document and document.get(key)
    return document


def as_text(value):
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "null" if value is None else str(value)


def bounds(text):
    low, dots, high = text.partition("..")
    return int(low), float(high or "inf") if dots else int(low)


def seen_error(outcome):
    """The code and line of the first call that failed, as CHECK printed them."""
    found = re.search(r"^error (\d+) at line (\d+)", outcome.stdout, re.MULTILINE)
    return (found[1], int(found[2])) if found else (None, None)


def check_offset(finding, expected):
    low, high = bounds(expected)
    if finding["precision"] == "page":
        low -= PAGE - 1
    if finding["offset"] is None or not low <= finding["offset"] <= high:
        yield f"offset: expected {expected}, got {finding['offset']} ({finding['precision']})"


def check_kernel(finding, expected):
    name = as_text(field(finding, "kernel.name"))
    if not (name != "null" if expected == "." else name.split("(")[0] == expected):
        yield f"kernel: expected {expected}, got {name}"


def check_hints(finding, keys):
    for key, wanted in (("hint", True), ("no_hint", False)):
        for name in filter(None, keys.get(key, "").split(",")):
            if any(re.search(HINTS[name], hint) for hint in finding["hints"]) != wanted:
                yield f"{key}={name}: got {finding['hints']}"


def check_line(case, mark, frames):
    """The innermost frame in the program's own file must be at the marked line."""
    own = [f["line"] for f in frames or [] if f and Path(f["file"] or "").name == case.source.name]
    if case.line(mark) and own[:1] != [case.line(mark)]:
        yield f"@{mark}: expected line {case.line(mark)}, got {own}"


def check_writer(case, finding, expected):
    """`expected` is ARGUMENT:WHO:ORDERED."""
    argument = expected.split(":")[0]
    buffer = next((b for b in finding["arguments"] if str(b["argument"]) == argument), {})
    use = buffer.get("last_use")
    who = "nothing" if buffer.get("unwritten") else "unknown"
    if use:
        who = use["api"] if use["wrote"] else use["kernel"].split("(")[0]
        yield from check_line(case, "writer", use["stack"])
    got = f"{argument}:{who}:{as_text(field(use, 'ordered')).lower()}"
    if got != expected or not buffer:
        yield f"writer: expected {expected}, got {got if buffer else 'no such argument'}"


def check_other(case, other, expected):
    if (got := as_text(other.get("kernel") or other.get("api")).split("(")[0]) != expected:
        yield f"other: expected {expected}, got {got}"
    yield from check_line(case, "other", other.get("stack") or [other.get("site")])


def check_origin(finding, expected):
    """`expected` is KIND:ARGUMENT:ELEMENT:VALUE, less any last parts. A wrong cause is worse than
    none, so a program that names none must get none."""
    origin, got = finding["origin"], "none"
    if origin:
        element = None if origin["offset"] is None else origin["offset"] // origin["size"]
        parts = (origin["kind"], origin["allocation"]["argument"], element, origin["value"])
        got = ":".join(map(as_text, parts))
    if not any(f"{got}:".startswith(f"{choice}:") for choice in expected.split("|")):
        yield f"origin: expected {expected}, got {got}"


def check_values(finding, expected):
    """`expected` is ARGUMENT:MIN:MAX:OUTLIERS."""
    argument = expected.split(":")[0]
    buffer = next((b for b in finding["arguments"] if str(b["argument"]) == argument), {})
    parts = [field(buffer, f"values.{key}") for key in ("min", "max", "outlier_count")]
    if (got := ":".join(map(as_text, [argument, *parts]))) != expected:
        yield f"values: expected {expected}, got {got}"


def check_cause(finding, keys):
    yield from check_origin(finding, keys.get("origin", "none"))
    if "values" in keys:
        yield from check_values(finding, keys["values"])
    if "rerun" in keys and bool(finding["rerun"]) != (keys["rerun"] == "yes"):
        yield f"rerun: expected {keys['rerun']}, got {finding['rerun']}: {finding['notes']}"


def check_finding(case, finding, keys, scopes, suffix):
    has_site = bool({"dump", "thorough", "copied"} & set(scopes)) or keys.get("rerun") == "yes"
    for key, path in (FIELDS | SITE_FIELDS if has_site else FIELDS).items():
        if key in keys and as_text(field(finding, path)) not in keys[key].split("|"):
            yield f"{key}: expected {keys[key]}, got {as_text(field(finding, path))}"
    if "kernel" in keys:
        yield from check_kernel(finding, keys["kernel"])
    if "offset" in keys:
        yield from check_offset(finding, keys["offset"])
    if "writer" in keys:
        yield from check_writer(case, finding, keys["writer"])
    if "other" in keys:
        yield from check_other(case, finding["other"] or {}, keys["other"])
    yield from check_hints(finding, keys)
    for mark, path in STACKS.items():
        is_absent = mark == "mark" and keys.get("kind") != "use-after-free"
        if not is_absent and ("size" in keys or not path.startswith("allocation")):
            yield from check_line(case, mark + suffix, field(finding, path))
    if has_site and "gpu" in scopes:
        yield from check_line(case, "site" + suffix, [finding["site"]])


def wanted_findings(case, keys):
    return [(keys, "")] + ([(case.also, "2")] if case.also else [])


def check_tells_as_much(case, finding, keys, target, suffix):
    if target == "gpu":
        keys = {key: keys[key] for key in THOROUGH_KEYS if key in keys}
    keys = {k: v for k, v in keys.items() if k not in MEANS_KEYS and v != "null"}
    yield from check_finding(case, finding, keys, [], suffix)
    if keys.keys() & {"origin", "values"}:
        yield from check_cause(finding, keys)


def check_found_again(case, setup, outcome, keys):
    """In a stronger mode, each bug of the weaker ones must be among the findings."""
    for wanted, suffix in wanted_findings(case, keys):
        results = [
            list(check_tells_as_much(case, finding, wanted, setup.target, suffix))
            for finding in outcome.findings
        ]
        yield from min(results, key=len, default=["no finding"])


def check_found_by_copies(case, setup, outcome, keys):
    """The same bugs, with their lines and causes. The program may go on where it used to fail."""
    yield from check_found_again(case, setup, outcome, keys)
    wanted = wanted_findings(case, keys)
    findings = outcome.findings[int(keys.get("unseen_before", 0)) :]
    if len(findings) != len(wanted):
        yield f"findings: expected {len(wanted)}, got {len(findings)}"
    for finding, (expected, suffix) in zip(findings, wanted, strict=False):
        yield from check_origin(finding, expected.get("origin", "none"))
        if finding["evidence"] == "thorough":
            yield from check_line(case, "site" + suffix, [finding["site"]])


def check_error(case, setup, outcome, keys):
    expected, (error, line) = keys.get("error"), seen_error(outcome)
    if expected == "any":
        return
    if error != expected:
        yield f"error: expected {expected}, the program saw {error}"
    elif error is None and "done" not in outcome.stdout:
        yield "the program did not finish"
    elif error and keys.get("error_at") != "any":
        due = case.line("call") or (setup.mode == "sync" and case.line("launch"))
        if due and line != due:
            yield f"error: expected at line {due}, the program saw it at line {line}"


def check_coverage(outcome, keys):
    if not outcome.reports:
        yield "no JSON report"
    defaults = {"guarded": "1..", "canary_only": "0..", "unguarded": "0..", "whole_pools": "0"}
    for key, default in defaults.items():
        low, high = bounds(keys.get(key, default))
        total = sum(report["coverage"][key] for report in outcome.reports)
        if not low <= total <= high:
            yield f"{key}: expected {keys.get(key, default)}, got {total}"
    budgets = [report["coverage"].get("budget", {}) for report in outcome.reports]
    for key in keys.keys() & {"kernels", "checked_kernels", "checked_launches"}:
        low, high = bounds(keys[key])
        total = sum(budget.get(key, -1) for budget in budgets)
        if not low <= total <= high:
            yield f"{key}: expected {keys[key]}, got {total}"
    notes = [note for report in outcome.reports for note in report["coverage"]["notes"]]
    if not re.search(keys.get("note", ""), " ".join(notes)):
        yield f"note: expected {keys['note']}, got {notes}"


def check_status(outcome, expected):
    if outcome.status != expected:
        got = "a time-out" if outcome.status is None else outcome.status
        yield f"exit status: expected {expected}, got {got}"
    if re.search(r"(WARNING|ERROR): \w+Sanitizer|runtime error:", outcome.stderr):
        yield "a host sanitizer complained"


def check_twin(setup, outcome, keys):
    yield from check_status(outcome, 0)
    if outcome.stdout != "done\n":
        yield f"output: expected done, got {outcome.stdout!r}"
    if outcome.findings:
        yield f"findings: expected none, got {len(outcome.findings)}"
    if setup.start != "plain":
        yield from check_coverage(outcome, keys)


def check_length(stderr):
    """Each report fits on a screen. The callers in the program's own stacks do not count."""
    for report in re.findall(r"^gpuguard: .*\n(?:(?:  .*)?\n)*", stderr, re.MULTILINE):
        lines = re.sub(r"(\n {5}\S+:\d+ in .*){2,}", r"\1", report).strip().splitlines()
        if len(lines) > REPORT_LINES:
            yield f"text: a report of {len(lines)} lines"


def check_bug(case, setup, outcome, keys):
    yield from check_length(outcome.stderr)
    yield from check_status(outcome, 86)
    yield from check_coverage(outcome, keys)
    wanted = wanted_findings(case, keys)
    if setup.mode == "thorough" and keys.get("modes") != "thorough":
        yield from check_found_again(case, setup, outcome, keys)
        return
    if setup.twist == "copied" and not case.needs_copies:
        yield from check_found_by_copies(case, setup, outcome, keys)
        return
    if len(outcome.findings) != len(wanted):
        yield f"findings: expected {len(wanted)}, got {len(outcome.findings)}"
    for finding, (expected, suffix) in zip(outcome.findings, wanted, strict=False):
        yield from check_finding(case, finding, expected, setup.scopes(case), suffix)
        yield from check_cause(finding, expected)
    if setup.mode != "thorough":
        yield from check_error(case, setup, outcome, keys)
    if not re.search(keys.get("text", "gpuguard: "), outcome.stderr):
        yield f"text: expected {keys.get('text', 'a report')}"
