"""The sweep's own logic, with the real gpuguard, the simulated driver and fake_operators.py."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from sweep_plan import FIRST_VISIT, Plan
from sweep_verdict import is_instance, read_known_bugs

FOLDER = Path(__file__).resolve().parent
SWEEP = FOLDER.parents[1] / "scripts" / "sweep"
CATALOG = {f"op{number}": ["bfloat16", "int8", "float32"][: 1 + number % 3] for number in range(20)}
OVERRUN = {
    "name": "one word too far",
    "evidence": "fake_operators.py does it on purpose",
    "dtypes": ["bfloat16"],
    "kernels": ["gpuguard_self_*"],
    "kind": "out-of-bounds",
    "side": "after",
    "bytes": 4,
}


@pytest.fixture
def execute(build, tmp_path):
    def run(operators, command):
        variables = {k: v for k, v in os.environ.items() if not k.startswith("GITHUB_")} | {
            "FAKE_OPERATORS": operators,
            "LD_LIBRARY_PATH": str(build / "sim"),
            "CUDA_HOME": str(build / "sim"),
            "TMPDIR": str(tmp_path),
        }
        done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)
        return done.returncode, done.stdout + done.stderr

    return run


@pytest.fixture
def sweep(execute, tmp_path):
    def run(operators, *options, known=(), modes=("default",)):
        (tmp_path / "known.json").write_text(json.dumps(known))
        paths = [f"--operators={FOLDER}/fake_operators.py", f"--known={tmp_path}/known.json"]
        chosen = [f"--mode={mode}" for mode in modes]
        return execute(operators, [SWEEP, *paths, *chosen, "--shards=2", *options])

    return run


def failed_labels(text):
    return re.findall(r"(?m)^FAILED ?(\S*): ", text)


def samples_in(folder):
    lines = [line for log in folder.glob("*.log") for line in log.read_text().splitlines()]
    return sorted(line for line in lines if line.startswith("sample "))


def test_every_operator_is_visited_briefly_before_any_twice():
    tasks = list(Plan(CATALOG, seed=1).waiting)
    first_round = tasks[: len(CATALOG)]
    assert {task.operator for task in first_round} == set(CATALOG)
    assert {task.count for task in first_round} == {FIRST_VISIT}
    assert {task.dtype for task in first_round} == {"bfloat16", "int8", "float32"}
    pairs = [(name, dtype) for name in CATALOG for dtype in CATALOG[name]]
    assert sorted((task.operator, task.dtype) for task in tasks) == sorted(pairs)


def test_the_seed_alone_decides_the_order():
    backwards = dict(reversed(CATALOG.items()))
    assert Plan(CATALOG, 1).waiting == Plan(backwards, 1).waiting != Plan(CATALOG, 2).waiting


def test_correct_operators_pass_in_each_mode(build, sweep, tmp_path):
    thorough = (build / "sim" / "compute-sanitizer").exists()
    modes = ["default", "fast", "thorough"][: 2 + thorough]
    status, text = sweep("one two raises", f"--output={tmp_path}/50%", modes=modes)
    assert status == 0, text
    for sentence in ("ran 179 samples (89 also backward) of 3 of 3", "1 more samples raised"):
        assert text.count(sentence) == len(modes)
    assert text.count("cut 0 operators wholly, and 0 of 6 pairs") == len(modes)
    assert len(samples_in(tmp_path / "50%")) == 180 * len(modes)
    for mode in modes:
        (process,) = json.loads((tmp_path / f"50%/{mode}-1-1.json").read_text())["processes"]
        assert (process["mode"] == "fast") == (mode == "fast")
        assert process["thorough"] == (mode == "thorough")


@pytest.mark.parametrize("mode", ["default", "fast"])
def test_each_failure_is_named_and_the_rest_still_runs(sweep, mode):
    culprits = ["crashes", "faults", "hangs", "overruns", "upsets_a_library"]
    status, text = sweep(" ".join(["fine", *culprits]), "--shards=1", "--patience=4", modes=[mode])
    assert status == 1
    assert failed_labels(text) == [f"{name}:bfloat16:2" for name in culprits]
    assert f"ran {6 * 60 - 3 * 28 - 1} samples" in text
    assert "3 pairs were given up" in text
    assert "the worker died with no fault, status 134" in text
    assert "the worker hung" in text


def test_the_printed_command_repeats_one_sample(sweep, execute, tmp_path):
    operators = "overruns fine"
    _, text = sweep(operators, "--seed=7", f"--output={tmp_path}/all", "--", "--align=512")
    command = shlex.split(re.search(r"rerun: (.*)", text)[1])
    assert command[-2:] == ["--", "--align=512"]
    status, again = execute(operators, [command[0], f"--output={tmp_path}/one", *command[1:]])
    assert (status, failed_labels(again)) == (1, ["overruns:bfloat16:2"])
    (sample,) = samples_in(tmp_path / "one")
    assert sample in samples_in(tmp_path / "all")


def test_options_reach_gpuguard(sweep):
    assert sweep("overruns", "--", "--slack=256", "--no-such-option")[0] == 1
    status, text = sweep("faults", "--", "--slack=2M")
    assert status == 0, text


def test_a_known_bug_passes_and_is_listed(sweep):
    status, text = sweep("fine overruns", known=[OVERRUN])
    assert status == 0, text
    assert "known: one word too far: overruns:bfloat16:2" in text


def test_samples_that_fail_alike_share_an_entry(sweep):
    status, text = sweep("always_overruns", "--only=always_overruns:int8")
    assert (status, failed_labels(text)) == (1, ["always_overruns:int8:0"])
    assert f"also in samples {' '.join(map(str, range(1, 30)))}\n" in text


@pytest.mark.parametrize(
    "change",
    [
        {"dtypes": ["int8"]},
        {"kernels": ["another"]},
        {"kind": "use-after-free"},
        {"side": "before"},
        {"bytes": 2},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_known_bug_covers_nothing_else(sweep, change):
    status, text = sweep("overruns", known=[OVERRUN | change])
    assert (status, failed_labels(text)) == (1, ["overruns:bfloat16:2"])


def test_a_known_race_covers_only_races_in_its_kernel():
    bug = {"kernels": ["racy<*"], "kind": "data-race"}
    race = {"kernel": {"name": "racy<float>"}, "kind": "data-race"}
    assert is_instance(bug, race, "op:int8:0")
    assert not is_instance(bug, race | {"kind": "out-of-bounds"}, "op:int8:0")
    assert not is_instance(bug, race | {"kernel": {"name": "other"}}, "op:int8:0")


def test_the_time_limit_cuts_and_says_how_much(sweep):
    status, text = sweep("hangs fine", "--shards=1", "--seconds=4", "--only=hangs", "--only=fine")
    assert status == 0, text
    assert "ran 2 samples (2 also backward) of 1 of 2 operators" in text
    assert "cut 1 operators wholly, and 4 of 4 pairs" in text


@pytest.mark.parametrize(
    ("operators", "options", "reason"),
    [
        ("", [], "no sample ran"),
        ("always_raises", [], "no sample ran"),
        ("fine", ["--seconds=0.001"], "no sample ran"),
        ("fine", ["--only=fine:int8:30"], "no sample ran"),
        ("stays_on_the_host", [], "guarded no allocation"),
        ("fine", ["--", "--max-overhead=0"], "guarded no allocation"),
        ("fine", ["--", "--no-such-option"], "--no-such-option"),
    ],
)
def test_nothing_checked_is_no_pass(sweep, operators, options, reason):
    status, text = sweep(operators, *options)
    assert status == 1
    assert reason in text


def test_a_missing_package_is_named(sweep, tmp_path):
    (tmp_path / "operators.py").write_text("import no_such_package")
    status, text = sweep("", f"--operators={tmp_path}/operators.py")
    assert status == 1
    assert "No module named 'no_such_package'" in text


@pytest.mark.parametrize(
    ("option", "reason"),
    [
        ("--only=other", "there is no operator 'other'"),
        ("--only=fine:float7", "fine has no dtype 'float7'"),
        ("--only=fine:int8:x", "is not OPERATOR[:DTYPE[:SAMPLE]]"),
        ("--shards=0", "--shards"),
        ("--seconds=nan", "--seconds"),
        ("--build=/nonexistent", "/nonexistent/bin/gpuguard does not exist"),
    ],
)
def test_bad_arguments_are_refused(sweep, option, reason):
    status, text = sweep("fine", option)
    assert status == 2
    assert reason in text


def test_a_known_bug_needs_its_evidence(sweep):
    status, text = sweep("overruns", known=[OVERRUN | {"evidence": ""}])
    assert status == 2
    assert "evidence" in text
    assert read_known_bugs(FOLDER / "known_bugs.json")
