"""A test suite with two faults and a canary overrun, which test_frameworks.py runs.

The faults are different bugs, because one bug that two workers meet is one finding.
"""

import pytest
import torch
from pool_cases import fill, peek


@pytest.mark.parametrize("number", range(1, 21))
def test_kernel(number):
    target = torch.zeros(1001, device="cuda")
    fill[(1,)](target, {7: 1002, 12: 2000}.get(number, 1001))
    peek[(1,)](target, target, 2000 if number == 3 else 1000)
    assert target[0].item() == 1000
