"""Suites with GPU errors, under the real gpuguard and the pytest that runs these tests."""

import json
import os
import re
import subprocess
import sys
import textwrap
import xml.etree.ElementTree as ElementTree
from pathlib import Path
from types import SimpleNamespace

import pytest

HEAD = "import os, pytest\nfrom device import *\n"
# So that the suites get the pytest that runs this file, wherever that lies.
PACKAGES = list(filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
TWENTY = """
    BUGS = {3: IN_GUARD, 7: IN_CANARY, 12: IN_GUARD + 4096}

    @pytest.mark.parametrize("number", range(1, 21))
    def test_step(number):
        store(BUGS.get(number, 0) if os.environ["SIDE"] == "bug" else 0, then_wait=WAITS)
"""
FAULT_FIRST = """
    def test_guilty():
        store(IN_GUARD)
"""
on_the_simulator = pytest.mark.parametrize("target", ["sim"])


@pytest.fixture(params=["sim", pytest.param("gpu", marks=pytest.mark.gpu)])
def target(request):
    return request.param


@pytest.fixture
def suite(build, target, tmp_path):
    def run(source, *arguments, options=(), preload=False, side="bug", python=("-m", "pytest")):
        (tmp_path / "test_suite.py").write_text(HEAD + textwrap.dedent(source))
        environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).with_name("suite")), *PACKAGES]),
            "PYTHONDONTWRITEBYTECODE": "1",
            "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""),
            "SIDE": side,
            "GPUGUARD_REWRITE": "off",  # so that the faults are real
        }
        if target == "sim":
            environment["LD_LIBRARY_PATH"] = str(build / "sim")
        command = [sys.executable, *python, "--junitxml=junit.xml", *arguments]
        if preload:
            environment["LD_PRELOAD"] = str(build / "lib/libgpuguard.so")
        else:
            command = [build / "bin/gpuguard", "run", "--json=out.json", *options, "--", *command]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )
        print(done.stdout, done.stderr)
        cases = list(ElementTree.parse(tmp_path / "junit.xml").iter("testcase"))
        report = {} if preload else json.loads((tmp_path / "out.json").read_text())
        return SimpleNamespace(
            status=done.returncode,
            stdout=done.stdout,
            summaries=re.findall(r"^=+ (.*) in [\d.]+s.*=$", done.stdout, re.MULTILINE),
            cases=len(cases),
            failures={
                case.get("name"): problem.text
                for case in cases
                for problem in (*case.iter("failure"), *case.iter("error"))
            },
            findings=report.get("findings"),
            notes=report and "\n".join(report["coverage"]["notes"]),
        )

    return run


def guilty_tests(outcome):
    occurrences = (each for finding in outcome.findings for each in finding["occurrences"])
    return sorted(re.search(r"::(\S+)", each["test"])[1] for each in occurrences)


@pytest.mark.parametrize("workers", [[], ["-n2"]], ids=["alone", "xdist"])
@pytest.mark.parametrize(("mode", "waits"), [("sync", True), ("fast", True), ("fast", False)])
def test_only_the_guilty_fail(suite, workers, mode, waits):
    outcome = suite(TWENTY.replace("WAITS", str(waits)), *workers, options=[f"--mode={mode}"])
    guilty = ["test_step[12]", "test_step[3]", "test_step[7]"]
    assert (outcome.status, outcome.summaries, outcome.cases) == (86, ["3 failed, 17 passed"], 20)
    assert sorted(outcome.failures) == guilty_tests(outcome) == guilty
    assert all("in kernel gpuguard_self_test" in text for text in outcome.failures.values())
    assert "No such file" not in outcome.stdout, "the dump is deleted once it has been read"
    assert "fresh process" in outcome.notes
    assert "collateral" not in outcome.notes


@pytest.mark.parametrize("workers", [[], ["-n2"]], ids=["alone", "xdist"])
def test_correct_twin_passes(suite, workers):
    outcome = suite(TWENTY.replace("WAITS", "False"), *workers, side="twin")
    assert (outcome.status, outcome.summaries, outcome.findings) == (0, ["20 passed"], [])
    assert "fresh process" not in outcome.notes


@pytest.mark.parametrize("target", [pytest.param("gpu", marks=pytest.mark.gpu)])
def test_session_stays_in_its_process_after_a_checked_copy(suite):
    source = """
        @pytest.mark.parametrize("offset", [0, IN_GUARD, 4, 1 << 26, 8, 2, 12])
        def test_step(offset): store(offset)
    """
    outcome = suite(source, options=["--rewrite=on"])
    assert outcome.summaries == ["3 failed, 4 passed"]
    assert "fresh process" not in outcome.notes


def test_bare_preload(suite):
    outcome = suite(TWENTY.replace("WAITS", "True"), preload=True)
    assert (outcome.status, outcome.summaries) == (86, ["3 failed, 17 passed"])


@on_the_simulator
@pytest.mark.parametrize("option", ["--suppressions=known.supp", "--error-exitcode=0"])
def test_finding_that_does_not_count_fails_nothing(suite, tmp_path, option):
    (tmp_path / "known.supp").write_text("[known]\nkernel = gpuguard_self_test\n")
    outcome = suite("def test_known(): store(IN_CANARY)", options=[option])
    assert (outcome.status, outcome.summaries) == (0, ["1 passed"])


@on_the_simulator
def test_finding_fails_a_test_that_expects_an_error(suite):
    source = """
        @pytest.mark.xfail
        def test_expected():
            store(IN_CANARY)
            assert False

        def test_caught():
            with pytest.raises(RuntimeError):
                store(IN_GUARD)

        @pytest.fixture
        def bad_ending():
            yield
            store(IN_CANARY)

        def test_late(bad_ending):
            pass
    """
    outcome = suite(source)
    assert outcome.summaries == ["2 failed, 1 passed, 1 error"]
    assert guilty_tests(outcome) == ["test_caught", "test_expected", "test_late"]


@on_the_simulator
def test_fixtures_end_before_the_next_process_sets_them_up(suite, tmp_path):
    source = """
        def log(word):
            with open("events", "a") as file:
                print(word, file=file)

        @pytest.fixture(scope="session", autouse=True)
        def server():
            log("up")
            yield
            log("down")
            wait()

        @pytest.fixture(autouse=True)
        def waits_afterwards():
            yield
            wait()

        @pytest.mark.parametrize("offset", [0, IN_GUARD, 4, IN_GUARD + 4, 8, 12])
        def test_step(offset, tmp_path):
            (tmp_path / "kept").touch()
            store(offset)
    """
    outcome = suite(source, "--basetemp=base")
    assert outcome.summaries == ["2 failed, 4 passed"]
    assert (tmp_path / "events").read_text().split() == ["up", "down"] * 3
    assert len({path.resolve() for path in (tmp_path / "base").rglob("kept")}) == 6


@on_the_simulator
def test_later_tests_keep_their_outcomes_and_output(suite):
    source = """
    @pytest.mark.skip
    def test_skipped(): pass

    @pytest.mark.xfail
    def test_expected(): assert False

    def test_wrong(record_property):
        record_property("device", context)
        print("said by the test")
        assert [1, 2] == [1, 3]

    def test_warns():
        import warnings
        warnings.warn("old call", DeprecationWarning)

    def test_crashes(): os._exit(3)

    def test_last(): store()
    """
    outcome = suite(FAULT_FIRST + source)
    assert outcome.summaries == ["3 failed, 2 passed, 1 skipped, 1 xfailed, 1 warning"]
    assert "assert [1, 2] == [1, 3]" in outcome.failures["test_wrong"]
    assert "ended with status 3" in outcome.failures["test_crashes"]
    assert "said by the test" in outcome.stdout
    assert "DeprecationWarning: old call" in outcome.stdout
    assert outcome.stdout.count("test session starts") == 1


@on_the_simulator
def test_selection_by_last_failure_and_first_failure(suite):
    source = TWENTY.replace("WAITS", "True")
    assert suite(source, "--maxfail=2").summaries == ["2 failed, 5 passed"]
    suite(source)
    assert suite(source, "--last-failed").cases == 3
    assert sorted(suite(source, "--last-failed").failures) == sorted(suite(source).failures)


@on_the_simulator
def test_xdist_worker_keeps_its_name_and_groups(suite):
    source = """
    pytestmark = pytest.mark.xdist_group("all")

    def test_after(worker_id):
        assert worker_id == os.environ["PYTEST_XDIST_WORKER"] == "gw0"
        store()
    """
    outcome = suite(FAULT_FIRST + source, "-n1", "--dist=loadgroup")
    assert outcome.summaries == ["1 failed, 1 passed"]


@on_the_simulator
def test_the_command_gets_the_plugin(suite):
    """This is all that the script of pytest 9.1 imports."""
    python = ("-c", "import sys; from _pytest.config import main; sys.exit(main())")
    outcome = suite(FAULT_FIRST + "\n    def test_innocent(): store()", python=python)
    assert outcome.summaries == ["1 failed, 1 passed"]


@on_the_simulator
def test_names_that_vary_between_runs(suite):
    source = """
    @pytest.mark.parametrize(("pid", "right"), [(os.getpid(), True), (os.getpid(), False)])
    def test_varies(pid, right): assert pid == os.getpid() and right

    globals()[f"test_of_{os.getpid()}"] = lambda: None

    def test_last(): store()
    """
    outcome = suite(FAULT_FIRST + source)
    assert outcome.summaries == ["3 failed, 2 passed"]
    wrong, unknown = list(outcome.failures.items())[1:]
    assert wrong[0].endswith("-False]")
    assert "Collected again after the GPU fault" in outcome.stdout
    assert "must vary between runs" in unknown[1]


@on_the_simulator
@pytest.mark.parametrize(
    ("action", "status", "summary"),
    [
        ("pytest.exit('no database', returncode=3)", 3, "1 failed"),
        ("raise KeyboardInterrupt", 2, "1 failed"),
        ("request.session.shouldstop = 'no database'", 2, "1 failed, 1 passed"),
    ],
)
@pytest.mark.parametrize("fault", ["store(IN_GUARD)", "or_else('exit', IN_GUARD)"])
def test_later_test_can_end_the_session(suite, tmp_path, fault, action, status, summary):
    (tmp_path / "known.supp").write_text("[known]\nkernel = gpuguard_self_test\n")
    source = f"""
        def test_guilty(): {fault}
        def test_stop(request): {action}
        def test_never(): pass
    """
    outcome = suite(source, options=["--suppressions=known.supp"])
    assert (outcome.status, outcome.summaries) == (status, [summary])


GIVING_UP = """
    import threading

    @pytest.fixture
    def bad_start(): or_else("exit", IN_GUARD)

    @pytest.fixture
    def bad_ending():
        yield
        or_else("exit", 0)

    def test_exits(bad_ending):
        print("said by the test")
        or_else("exit", IN_GUARD)
    def test_between(): store()
    def test_aborts(): or_else("abort", IN_GUARD)
    def test_in_fixture(bad_start): pass
    def test_in_thread():
        thread = threading.Thread(target=or_else, args=("exit", IN_GUARD))
        thread.start(), thread.join()
    def test_last(): store()
"""


@pytest.mark.parametrize("preload", [False, True])
def test_library_that_exits_on_an_error_fails_only_its_test(suite, preload):
    outcome = suite(GIVING_UP, preload=preload)
    assert (outcome.status, outcome.summaries) == (86, ["3 failed, 2 passed, 1 error"])
    assert all("in kernel gpuguard_self_test" in text for text in outcome.failures.values())
    assert "called abort()" in outcome.failures["test_aborts"]
    assert re.search(r"Captured stdout call -+\nsaid by the test", outcome.stdout)


@on_the_simulator
@pytest.mark.parametrize(
    ("arguments", "summary"),
    [(["-k", "thread or last"], "1 failed, 1 passed, 4 deselected"), (["-x"], "1 failed")],
)
def test_first_process_outlives_an_exit(suite, arguments, summary):
    assert suite(GIVING_UP, *arguments).summaries == [summary]


@on_the_simulator
def test_exit_without_a_finding_is_left_alone(suite, tmp_path):
    (tmp_path / "junit.xml").write_text("<none/>")
    outcome = suite("def test_leaves(): store(), libc.exit(7)\ndef test_never(): pass")
    assert (outcome.status, outcome.summaries) == (7, [])


@on_the_simulator
@pytest.mark.parametrize("fault", ["store(IN_GUARD)", "or_else('exit', IN_GUARD)"])
@pytest.mark.parametrize(
    "python",
    [
        ("-m", "pytest", "--cov=measured", "--cov-branch"),
        ("-m", "pytest", "--cov=measured", "-n1"),
        ("-m", "coverage", "run", "--source=measured", "-m", "pytest"),
    ],
    ids=["plugin", "xdist", "command"],
)
def test_coverage_has_the_tests_after_a_fault(suite, tmp_path, python, fault):
    pytest.importorskip("pytest_cov")
    if "-n1" in python and "exit" in fault:
        pytest.skip("xdist replaces the worker, whose coverage is lost")
    names = ("before", "between", "after", "never")
    (tmp_path / "measured.py").write_text("".join(f"def {name}():\n    pass\n" for name in names))
    source = f"""
        import measured
        def test_one(): measured.before(), {fault}
        def test_two(): measured.between(), {fault}
        def test_three(): measured.after()
    """
    assert suite(source, python=python).summaries == ["2 failed, 1 passed"]
    data = pytest.importorskip("coverage").CoverageData(tmp_path / ".coverage")
    data.read()
    assert sorted(data.lines(str(tmp_path / "measured.py"))) == [1, 2, 3, 4, 5, 6, 7]


@on_the_simulator
def test_gives_up_when_every_test_faults(suite):
    source = """
        @pytest.mark.parametrize("number", range(100))
        def test_step(number): store(IN_GUARD)
    """
    outcome = suite(source, options=["--gpu-dump=off"])
    assert outcome.summaries == ["20 failed"]
    assert "stopping after 20 tests in a row" in outcome.stdout


@on_the_simulator
@pytest.mark.parametrize(
    "python",
    [
        ("-m", "pytest", "-p", "no:gpuguard"),
        ("-c", "import pytest, sys; sys.exit(pytest.main(plugins=[object()]))"),
    ],
    ids=["turned_off", "plugin_objects"],
)
def test_without_a_fresh_process_the_summary_explains(suite, python):
    outcome = suite(FAULT_FIRST + "\n    def test_innocent(): store()", python=python)
    assert outcome.summaries == ["2 failed"]
    assert "collateral" in outcome.notes
    assert "fresh process" not in outcome.notes
