"""A Numba kernel with no bounds check. The tests look for the lines with comments."""

import numpy

numpy.row_stack = numpy.vstack  # numba-cuda still asks for it under NumPy 2.5

from numba import cuda  # noqa: E402


@cuda.jit
def fill(out):
    out[cuda.grid(1)] = 1


def no_bounds_check(bug):
    array = cuda.device_array(1001, numpy.float32)  # made
    fill[1, 1024 if bug else 1001](array)  # launched
    return float(array.copy_to_host().sum())
