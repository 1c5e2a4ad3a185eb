"""Overruns of RMM's buffers, from a CuPy kernel. The tests look for the lines with comments."""

import cupy
import rmm

fill = cupy.RawKernel('extern "C" __global__ void fill(int *out) { out[threadIdx.x] = 1; }', "fill")


def first_word(buffer):
    return int.from_bytes(buffer.tobytes()[:4], "little")


def cuda_resource(bug):
    resource = rmm.mr.CudaMemoryResource()
    buffer = rmm.DeviceBuffer(size=252, mr=resource)  # made
    fill((1,), (63 + bug,), (buffer.ptr,))  # launched
    return first_word(buffer)


def async_resource(bug):
    resource = rmm.mr.CudaAsyncMemoryResource(initial_pool_size=1 << 20)
    buffer = rmm.DeviceBuffer(size=252, mr=resource)  # made
    fill((1,), (63 + bug,), (buffer.ptr,))  # launched
    return first_word(buffer)


def exportable_resource(bug):
    resource = rmm.mr.CudaAsyncMemoryResource(initial_pool_size=1 << 20, enable_ipc=True)
    buffer = rmm.DeviceBuffer(size=252, mr=resource)  # made
    fill((1,), (63 + bug,), (buffer.ptr,))  # launched
    return first_word(buffer)


def pool_resource():
    resource = rmm.mr.PoolMemoryResource(rmm.mr.CudaMemoryResource(), initial_pool_size=1 << 20)
    buffer = rmm.DeviceBuffer(size=252, mr=resource)
    fill((1,), (63,), (buffer.ptr,))
    return first_word(buffer)
