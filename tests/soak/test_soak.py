"""A short soak, and that its judge notices each way for a run to go wrong."""

import importlib.util
import json

import pytest
from soak import FRAMEWORKS, judge, parse, soak

from framework_runs import Outcome  # isort: skip


@pytest.mark.gpu
def test_jobs_are_silent_and_match_the_plain_run(build):
    installed = [name for name in FRAMEWORKS if importlib.util.find_spec(name)]
    if not installed:
        pytest.skip(f"not installed: {', '.join(FRAMEWORKS)}")
    assert soak(parse([str(build), "--seconds=10", "--frameworks", *installed]))


def outcome(*steps, status=0, findings=()):
    lines = [{"step": f"0.{n}", "operation": "sum", **step} for n, step in enumerate(steps)]
    return Outcome(status, 1, 1, "\n".join(map(json.dumps, lines)), "", [{"findings": findings}])


RIGHT = {"result": [2.0, 1.0]}


def test_only_steps_that_both_runs_made_are_compared():
    rounded, later = {"result": [2.00001, 1.0]}, {"result": [9.0, 9.0]}
    assert judge(outcome(RIGHT, rounded, later), outcome(RIGHT, RIGHT)) == (2, [])


@pytest.mark.parametrize(
    ("wrong", "fault"),
    [
        (outcome({"result": [2.0, 1.1]}), "not [2.0, 1.0]"),
        (outcome({"result": [float("nan"), 1.0]}), "nan"),
        (outcome(RIGHT, {"error": "CUDA error"}), "CUDA error"),
        (outcome(RIGHT, status="timeout"), "timeout"),
        (outcome(RIGHT, findings=[{"kind": "leak", "summary": "4 bytes"}]), "leak"),
        (outcome(), "no step"),
    ],
)
def test_a_wrong_run_fails(wrong, fault):
    _, (only,) = judge(wrong, outcome(RIGHT))
    assert fault in only
