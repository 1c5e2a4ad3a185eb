"""A suppression hides one kernel's overrun, and not another's of the same buffer."""

import pytest
from program_runner import Setup, run_command

TARGETS = ["sim", pytest.param("gpu", marks=pytest.mark.gpu)]


def run(build, tmp_path, target, side, variant):
    rules = tmp_path / "rules"
    rules.write_text("[known]\nkernel = known_bad\n")
    command = [str(build / "programs" / target / "suppressed_neighbour"), side, variant]
    setup = Setup(target, "shim", "run", "fast")
    outcome = run_command(build, setup, command, [f"--suppressions={rules}"])
    assert outcome.reports[0]["suppressed"], outcome.stderr
    return outcome


def blamed(finding):
    launches = finding["candidates"] or [finding["kernel"]]
    return {launch["name"].partition("(")[0] for launch in launches}


@pytest.mark.parametrize("target", TARGETS)
def test_the_other_kernel_is_named(build, tmp_path, target):
    outcome = run(build, tmp_path, target, "bug", "later")
    assert (outcome.status, list(map(blamed, outcome.findings))) == (86, [{"new_bad"}])


@pytest.mark.parametrize("target", TARGETS)
def test_it_is_a_candidate_if_it_was_queued_before_the_first_finding(build, tmp_path, target):
    outcome = run(build, tmp_path, target, "bug", "already_queued")
    assert outcome.status == 86
    assert all("new_bad" in blamed(finding) for finding in outcome.findings)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("variant", ["later", "already_queued"])
def test_a_correct_neighbour_is_not_accused(build, tmp_path, target, variant):
    outcome = run(build, tmp_path, target, "twin", variant)
    assert (outcome.status, outcome.findings) == (0, [])
