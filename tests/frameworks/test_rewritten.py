"""Checked copies of frameworks' kernels: results stay the same, and a bad read harms nothing."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from framework_runs import MODES, PROGRAMS, Program
from test_frameworks import EVERY_ACCESS, check, marked_lines, places, result_of

pytestmark = pytest.mark.gpu

RIGHT_SUM, TENSOR_BYTES = 1280, 2560
SUPPRESSING = {"options": (f"--suppressions={PROGRAMS}/harmless_read.supp",)}


def cases(names, **rest):
    return Program("rewrite_cases", tuple(names.split()), ("torch", "triton"), **rest)


def failing(name, **rest):
    return pytest.param(cases(name, arguments=("--bug",), **rest), id=name)


# Each is one process, so a fault in one leaves the others' results.
CORRECT = [
    cases("optimizers concatenation indexing"),
    cases("flash_attention"),
    cases("triton_product triton_attention read_in_graph harmless_read"),
    cases("tensor_descriptors"),
    cases("warp_specialisation"),
]


@pytest.mark.parametrize(
    ("program", "case"),
    [pytest.param(program, case, id=case) for program in CORRECT for case in program.cases],
)
def test_result_is_identical(program, case, setup, guarded, plain):
    expected, result = result_of(plain, case), result_of(guarded, case)
    check(result == expected, f"{result} should be {expected}", guarded)


@pytest.mark.parametrize("program", CORRECT, ids=lambda program: program.cases[0])
def test_launches_are_checked_in_silence(program, setup, guarded):
    check(not guarded.findings and guarded.status == 0, "a false alarm", guarded)
    whole = "launches" if setup[0] in EVERY_ACCESS else "checkable_launches"
    checked, checkable = (
        sum(report["coverage"][key] for report in guarded.reports)
        for key in ("checked_launches", whole)
    )
    check(checked >= 0.99 * checkable > 0, f"{checked} of {checkable} were checked", guarded)


def only_read(outcome, kernel, size):
    check(len(outcome.findings) == 1 and outcome.status == 86, "not 1 finding", outcome)
    [finding] = outcome.findings
    found = [finding["kind"], finding["access"], (finding["kernel"] or {}).get("name")]
    found.append((finding["allocation"] or {}).get("size"))
    check(found == ["out-of-bounds", "read", kernel, size], f"wrong finding: {found}", outcome)
    return finding


def check_lines(program, finding, outcome):
    stacks = {
        "made": finding["allocation"]["stack"],
        "launched": finding["stack"],
        "captured": (finding["kernel"]["graph"] or {}).get("capture_stack"),
    }
    file, marks = marked_lines(program)
    assert {"made", "launched"} <= marks.keys()
    for mark, line in marks.items():
        check((file, line) in places(stacks[mark], "python"), f"not {mark} at {line}", outcome)


@pytest.mark.parametrize("program", [failing("read_in_graph"), failing("harmless_read")])
def test_read_is_reported_and_the_result_stays_right(program, setup, guarded):
    finding = only_read(guarded, "masked_sum", TENSOR_BYTES)
    site = finding["site"] or {}
    check("tl.load(source" in (site.get("source") or ""), f"wrong line: {site}", guarded)
    check(site["thread"] is not None and not finding["fatal"], "no thread, or fatal", guarded)
    check(0 <= finding["distance"] < 64, "wrong distance", guarded)
    check_lines(program, finding, guarded)
    check(result_of(guarded, program.cases[0]) == RIGHT_SUM, "wrong result", guarded)


@pytest.mark.parametrize(
    "program", [failing("read_in_graph", **SUPPRESSING), failing("harmless_read", **SUPPRESSING)]
)
def test_suppressed_read_passes(program, setup, guarded):
    check(not guarded.findings and guarded.status == 0, "it was not suppressed", guarded)
    check(any(report["suppressed"] for report in guarded.reports), "it was not seen", guarded)
    check(result_of(guarded, program.cases[0]) == RIGHT_SUM, "wrong result", guarded)


@pytest.mark.parametrize("program", [failing("longer_read", **SUPPRESSING)])
def test_suppression_does_not_hide_a_longer_read(program, setup, guarded):
    check(only_read(guarded, "masked_sum", TENSOR_BYTES)["reach"] > 64, "wrong reach", guarded)


@pytest.mark.parametrize("program", [failing("tensor_descriptors")])
def test_descriptor_with_a_row_too_many(program, setup, guarded):
    finding = only_read(guarded, "described_product", 98 * 72 * 2)
    check_lines(program, finding, guarded)
    check(finding["descriptor_stack"], "it does not say where the descriptor was made", guarded)


def test_pytest_goes_on_in_the_same_process(setup, build, tmp_path):
    if missing := cases("").missing():
        pytest.skip(f"not installed: {', '.join(missing)}")
    if setup[1] != "run":
        pytest.skip("needs the run's one report")
    command = [build / "bin/gpuguard", "run", MODES[setup[0]], "--json=out.json", "--"]
    command += [sys.executable, "-m", "pytest", "--noconftest", "-p", "no:cacheprovider"]
    command += ["--junitxml=tests.xml", "-ojunit_family=xunit1", PROGRAMS / "one_process_tests.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 86, done.stdout + done.stderr
    assert " 3 failed, 4 passed" in done.stdout
    tests = ElementTree.parse(tmp_path / "tests.xml")
    failed = [t.get("name") for t in tests.iter("testcase") if t.find("failure") is not None]
    assert failed == ["test_kernel[2]", "test_kernel[4]", "test_kernel[6]"]
    assert len({p.get("value") for p in tests.iter("property") if p.get("name") == "pid"}) == 1
    assert len(json.loads((tmp_path / "out.json").read_text())["findings"]) == 3
