"""Starts the programs of all selected framework tests together, so these tests need no xdist.

GPUGUARD_TEST_MODES    some of sync,fast,thorough,checks,init,nan; sync by default
GPUGUARD_TEST_STARTS   some of run,preload; run by default
GPUGUARD_TEST_TIMEOUT  seconds for each program; 300 by default
"""

import itertools
import os
import sys
from pathlib import Path

import pytest
from framework_runs import Runner

sys.path.append(str(Path(__file__).parents[1] / "programs"))  # for program_checks


def pytest_generate_tests(metafunc):
    if "setup" in metafunc.fixturenames:
        modes = os.environ.get("GPUGUARD_TEST_MODES", "sync").split(",")
        starts = os.environ.get("GPUGUARD_TEST_STARTS", "run").split(",")
        metafunc.parametrize("setup", list(itertools.product(modes, starts)), ids="-".join)


@pytest.fixture(scope="session")
def runner(request, build, tmp_path_factory):
    runner = Runner(build, tmp_path_factory, float(os.environ.get("GPUGUARD_TEST_TIMEOUT", "300")))
    worker = os.environ.get("PYTEST_XDIST_WORKER", "")
    for item in [] if worker else request.session.items:
        parameters = item.callspec.params if "guarded" in item.fixturenames else None
        if parameters and not parameters["program"].missing():
            runner.start(parameters["program"], parameters["setup"])
            if "plain" in item.fixturenames:
                runner.start(parameters["program"], None)
    yield runner
    runner.pool.shutdown(cancel_futures=True)
    if folder := request.config.getoption("--failures"):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"frameworks{worker}.log").write_text(runner.log())


@pytest.fixture
def guarded(runner, program, setup):
    if missing := program.missing():
        pytest.skip(f"not installed: {', '.join(missing)}")
    return runner.start(program, setup).result()


@pytest.fixture
def plain(runner, program, guarded):
    return runner.start(program, None).result()
