"""The parts of PyTorch that the start-up hook touches, refusing what the real backend refuses."""

import threading
from types import SimpleNamespace

import driver

settings = driver.getenv("PYTORCH_CUDA_ALLOC_CONF")
if settings is None:
    settings = driver.getenv("PYTORCH_ALLOC_CONF") or ""
backend = "cudaMallocAsync" if "backend:cudaMallocAsync" in settings else "native"


def native_only(*_):
    if backend != "native":
        raise NotImplementedError("cudaMallocAsync does not yet support it")
    return "native"


def start():
    if backend != "native":
        assert "backend:native" not in (driver.getenv("PYTORCH_CUDA_ALLOC_CONF") or "")
    driver.start()


def run_backward(work):
    def autograd_thread():
        driver.libc.prctl(15, b"pt_autograd_0")  # PR_SET_NAME
        work()

    thread = threading.Thread(target=autograd_thread)
    thread.start()
    thread.join()


class UntypedStorage:
    device = SimpleNamespace(index=0)
    _share_cuda_ = native_only
    _new_shared_cuda = staticmethod(native_only)

    def nbytes(self):
        return 4


class MemPool:
    def __init__(self):
        native_only()


_C = SimpleNamespace(
    _cuda_getAllocatorBackend=lambda: backend,
    _cuda_init=start,
    _cuda_record_memory_history=native_only,
    _cuda_memorySnapshot=native_only,
)
cuda = SimpleNamespace(
    get_allocator_backend=lambda: backend, device_count=lambda: 1, MemPool=MemPool
)
autograd = SimpleNamespace(_engine_run_backward=run_backward)
