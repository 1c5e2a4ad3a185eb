"""A test suite with two faults and a canary overrun, which test_frameworks.py runs.

Each bug has a line of its own, because the same error from the same line is one finding.
"""

import pytest
import torch
from pool_cases import fill, peek


@pytest.mark.parametrize("number", range(1, 21))
def test_kernel(number):
    target = torch.zeros(1001, device="cuda")
    fill[(1,)](target, 1002 if number == 7 else 1001)
    fill[(1,)](target, 2000 if number == 12 else 1001)
    peek[(1,)](target, target, 2000 if number == 3 else 1000)
    assert target[0].item() == 1000
