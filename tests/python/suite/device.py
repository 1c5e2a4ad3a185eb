"""One kernel, for the suites that test_pytest_plugin.py writes. It runs on either driver."""

import ctypes

PTX = b"""
.version 7.0
.target sm_60
.address_size 64
.visible .entry gpuguard_self_test(.param .u64 buffer, .param .u64 offset)
{
    .reg .u64 %a, %b;
    ld.param.u64 %a, [buffer];
    ld.param.u64 %b, [offset];
    add.u64 %a, %a, %b;
    st.global.u32 [%a], 1;
    ret;
}
"""
SIZE, IN_CANARY, IN_GUARD = 1000, 1000, 4096

libc, cuda = ctypes.CDLL(None), ctypes.CDLL("libcuda.so.1")
context, module, kernel = (ctypes.c_void_p() for _ in range(3))


def call(name, *arguments):
    if error := getattr(cuda, name)(*arguments):
        raise RuntimeError(f"{name} gave CUDA error {error}")


def wait():
    call("cuCtxSynchronize")


def store(offset=0, then_wait=True):
    buffer, offset = ctypes.c_uint64(), ctypes.c_uint64(offset)
    call("cuMemAlloc_v2", ctypes.byref(buffer), ctypes.c_size_t(SIZE))
    arguments = (ctypes.c_void_p * 2)(ctypes.addressof(buffer), ctypes.addressof(offset))
    call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
    if then_wait:
        wait()


def or_else(ending, offset):
    """As a native library that calls `exit` or `abort` on any CUDA error."""
    try:
        call("cuCtxSetCurrent", context)
        store(offset)
    except RuntimeError:
        getattr(libc, ending)(1)


call("cuInit", 0)
call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
call("cuCtxSetCurrent", context)
call("cuModuleLoadData", ctypes.byref(module), PTX)
call("cuModuleGetFunction", ctypes.byref(kernel), module, b"gpuguard_self_test")
