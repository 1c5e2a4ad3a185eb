"""A test suite with a near, a far and a null access, which test_rewritten.py runs.

Each bug has a line of its own, because the same error from the same line is one finding.
"""

import os

import pytest
import torch
from pool_cases import peek


@pytest.fixture(scope="session")
def counter():
    return torch.zeros(1024, device="cuda")


@pytest.mark.parametrize("number", range(1, 8))
def test_kernel(number, counter, record_property):
    record_property("pid", os.getpid())
    counter += 1
    assert counter.tolist() == [number] * 1024
    target = torch.zeros(1, device="cuda")
    peek[(1,)](target, counter, 1024 if number == 2 else 1023)
    peek[(1,)](target, counter, 1 << 30 if number == 4 else 1023)
    peek[(1,)](target, counter, -counter.data_ptr() // 4 if number == 6 else 1023)
    assert target.item() == number
