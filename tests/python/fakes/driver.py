"""A few calls of the simulated driver, and of the C library."""

import ctypes

libc = ctypes.CDLL(None)
libc.getenv.restype = ctypes.c_char_p
cuda = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()


def getenv(name):
    """As native code sees it, which os.environ need not."""
    value = libc.getenv(name.encode())
    return None if value is None else value.decode()


def start():
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0


def allocate():
    start()
    pointer = ctypes.c_uint64()
    assert cuda.cuMemAlloc_v2(ctypes.byref(pointer), ctypes.c_size_t(100)) == 0
    return pointer


def free(pointer):
    start()
    cuda.cuMemFree_v2(pointer)
