"""Runs random programs on the simulated driver, and prints each one that gets a wrong verdict."""

import argparse
import re
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
sys.path.insert(0, str(FOLDER.parent / "programs"))

from mixed_plan import BUGS, ENDINGS, MODES, make_plan  # noqa: E402
from program_checks import check_offset, check_status, field, seen_error  # noqa: E402
from program_runner import Setup, run_command  # noqa: E402


def run(build, plan, mode):
    command = [str(build / "programs/sim/mixed"), *plan.arguments(mode)]
    if mode == "plain":
        return run_command(build, Setup("sim"), command)
    name, *options = MODES[mode]
    options += [*plan.options, f"--suppressions={FOLDER}/known.supp"]
    setup = Setup("sim", "auto" if name == "thorough" else plan.watch, plan.start, name)
    return run_command(build, setup, command, options)


def due_status(plan, mode, bug):
    own = ENDINGS[plan.ending]
    if mode != "plain" and plan.start == "run":
        return 86 if bug else 128 - own if own < 0 else own
    return 86 if bug and own >= 0 and plan.ending not in ("exec", "worker") else own


def kernels_of(finding):
    launches = [finding["kernel"]] if finding["kernel"] else finding["candidates"]
    return {(launch["name"] or "").split("(")[0] for launch in launches}


def may_be_known_bug(finding):
    """A check that had to be put off covers several launches, and a suppression must fit all."""
    return len(kernels_of(finding)) > 1 and "known_bad" in kernels_of(finding)


def check_finding(finding, bug, stdout):
    if not (planted := re.search(r"planted size=(\d+) offset=(\S+)", stdout)):
        yield f"nothing had been planted before {finding['kind']}: {finding['summary']}"
        return
    size, offset = planted.groups()
    if (finding["kind"], field(finding, "allocation.size")) != (bug.kind, int(size)):
        yield f"expected {bug.kind} in {size} bytes, got {finding['kind']}: {finding['summary']}"
    elif bug.kind == "out-of-bounds":
        # A store's first bytes can equal the canary's.
        yield from check_offset(finding, f"{offset}..{int(offset) + 3}")
    if bug.kernel not in (kernels_of(finding) or {None}):
        yield f"kernel: expected {bug.kernel}, got {sorted(kernels_of(finding))}"


def check(plan, mode, outcome):
    bug = mode != "plain" and plan.due(mode)
    findings = sorted(outcome.findings, key=may_be_known_bug)
    yield from check_status(outcome, due_status(plan, mode, bug or findings))
    while len(findings) > bool(bug) and may_be_known_bug(findings[-1]):
        findings.pop()
    if len(findings) != bool(bug):
        yield f"findings: expected {int(bool(bug))}, got {[f['kind'] for f in findings]}"
    elif bug:
        yield from check_finding(findings[0], bug, outcome.stdout)
    error, line = seen_error(outcome)
    if error and not (plan.planted and BUGS[plan.bug].error):
        yield f"the program got error {error} at line {line}"
    elif not error and "done\n" not in outcome.stdout:
        yield "the program did not finish"
    for report in outcome.reports:
        yield from report["problems"]


def complaint(build, plan, mode):
    """What is wrong, the command that repeats it, and the report; or nothing."""
    outcome = run(build, plan, mode)
    if not (differences := list(check(plan, mode, outcome))):
        return ""
    variables = [f"{name}={value}" for name, value in outcome.variables.items()]
    head = f"seed {plan.seed}, {mode}, {' '.join(plan.arguments(mode))}: {'; '.join(differences)}"
    command = shlex.join(["env", *variables, *outcome.command])
    return "\n".join([head, command, *outcome.stdout.splitlines()[-8:], outcome.stderr[-9000:]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("first", type=int, help="seed")
    parser.add_argument("count", type=int)
    parser.add_argument("--rotate", action="store_true", help="one mode for each seed, in turn")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    runs = [
        (options.build.resolve(), make_plan(seed), mode)
        for seed in range(options.first, options.first + options.count)
        for turn, mode in enumerate(MODES)
        if not options.rotate or turn == seed % len(MODES)
    ]
    wrong = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        for text in filter(None, pool.map(lambda each: complaint(*each), runs)):
            wrong += 1
            print(text, flush=True)
    print(f"{len(runs)} runs of {options.count} programs, {wrong} wrong")
    return wrong > 0


if __name__ == "__main__":
    sys.exit(main())
