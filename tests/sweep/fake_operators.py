"""Stands in for opinfo_operators.py on the simulated driver. FAKE_OPERATORS names the operators.

Sample 2 of an operator in bfloat16 does what its name says, and every other sample is correct.
"""

import ctypes
import os
import random
import time

SAMPLES, BUFFER_BYTES = 30, 1000
OFFSETS = {"overruns": BUFFER_BYTES, "faults": 1 << 20}

driver = ctypes.CDLL("libcuda.so.1")
context, module, store = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()


def call(name, *arguments):
    if error := getattr(driver, name)(*arguments):
        raise RuntimeError(f"CUDA error {error} from {name}")


def catalog():
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadData", ctypes.byref(module), b"the simulated driver knows it by name")
    call("cuModuleGetFunction", ctypes.byref(store), module, b"gpuguard_self_test")
    return {name: ["bfloat16", "int8"] for name in os.environ["FAKE_OPERATORS"].split()}


seed = random.seed


def samples(name, dtype):
    for index in range(SAMPLES):
        yield dtype, index, random.random()


def run(name, sample):
    dtype, index, value = sample
    print("sample", name, dtype, index, value, flush=True)
    deed = name if (dtype, index) == ("bfloat16", 2) else None
    deed = "overruns" if name == "always_overruns" else deed
    if deed == "crashes":
        os.abort()
    if deed == "hangs":
        time.sleep(600)
    if deed == "raises" or name == "always_raises":
        raise ValueError("not for this dtype")
    if deed == "upsets_a_library":
        raise RuntimeError("CUBLAS_STATUS_EXECUTION_FAILED")
    if name != "stays_on_the_host":
        buffer, offset = ctypes.c_uint64(), ctypes.c_uint64(OFFSETS.get(deed, 0))
        arguments = (ctypes.c_void_p * 2)(ctypes.addressof(buffer), ctypes.addressof(offset))
        call("cuMemAlloc_v2", ctypes.byref(buffer), ctypes.c_size_t(BUFFER_BYTES))
        call("cuLaunchKernel", store, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
        call("cuMemFree_v2", buffer)
        random.random()
    return dtype == "bfloat16"


def wait():
    call("cuCtxSynchronize")
