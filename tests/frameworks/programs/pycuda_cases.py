"""A PyCUDA kernel that over-indexes a gpuarray. The tests look for the lines with comments."""

import numpy
import pycuda.autoinit  # noqa: F401
from pycuda import gpuarray
from pycuda.compiler import SourceModule

module = SourceModule("__global__ void fill(float *out) { out[threadIdx.x] = 1; }")


def over_index(bug):
    array = gpuarray.empty(1001, numpy.float32)  # made
    module.get_function("fill")(array, block=(1001 + bug, 1, 1))  # launched
    return float(array.get().sum())
