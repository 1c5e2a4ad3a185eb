"""PyTorch's operators give the same bits with checked copies, wherever two plain runs agree."""

import importlib.util
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

SHARES = 4
SECONDS = os.environ.get("GPUGUARD_TEST_SECONDS", "120")


def digests(wrapper, share):
    script = Path(__file__).with_name("operator_digests.py")
    command = [*wrapper, sys.executable, script, str(share), str(SHARES), SECONDS]
    environment = os.environ | {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr[-3000:]
    lines = [line.split() for line in run.stdout.splitlines() if line.startswith("digest ")]
    return {label: value for _, label, value in lines}


@pytest.mark.gpu
def test_results_are_identical(build):
    if not all(map(importlib.util.find_spec, ("torch", "expecttest"))):
        pytest.skip("needs torch and expecttest")
    wrappers = [[], [], [build / "bin/gpuguard", "run", "--mode=fast", "--"]]
    with ThreadPoolExecutor(len(wrappers) * SHARES) as pool:
        runs = [[pool.submit(digests, each, share) for share in range(SHARES)] for each in wrappers]
    first, second, guarded = (
        {label: value for share in run for label, value in share.result().items()} for run in runs
    )
    compared = [label for label in guarded if label in first and first[label] == second.get(label)]
    print(f"compared {len(compared)} of {len(guarded)} samples")
    assert len(compared) > 100
    differing = [label for label in compared if guarded[label] != first[label]]
    assert not differing, " ".join(differing)
