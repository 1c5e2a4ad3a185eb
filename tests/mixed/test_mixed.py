"""Random programs get their exact verdict in every mode."""

import dataclasses

import pytest
from mixed_plan import BUGS, ENDINGS, MODES, make_plan
from mixed_runs import check, complaint, run

SEEDS = range(40)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("seed", SEEDS)
def test_verdict(build, seed, mode):
    if "thorough" in MODES[mode] and not (build / "sim/compute-sanitizer").exists():
        pytest.skip("built without --thorough")
    if text := complaint(build, make_plan(seed), mode):
        pytest.fail(text, pytrace=False)


@pytest.mark.parametrize("seed", SEEDS)
def test_twin_runs_without_gpuguard(build, seed):
    assert complaint(build, dataclasses.replace(make_plan(seed), planted=False), "plain") == ""


def test_seeds_have_every_bug_and_ending():
    plans = [make_plan(seed) for seed in SEEDS]
    assert {plan.bug for plan in plans if plan.planted} == set(BUGS)
    assert {plan.ending for plan in plans} == set(ENDINGS)


@pytest.mark.parametrize("planted", [True, False])
def test_the_opposite_verdict_is_refused(build, planted):
    plan = dataclasses.replace(make_plan(0), bug="write_beside", planted=planted)
    outcome = run(build, dataclasses.replace(plan, planted=not planted), "sync")
    assert any(fault.startswith("findings") for fault in check(plan, "sync", outcome))
