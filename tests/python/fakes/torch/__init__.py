"""The parts of PyTorch that the start-up hook touches. FAKE_TORCH names a real libc10_cuda.so."""

import ctypes
import os
import threading
from types import SimpleNamespace

import driver

__version__ = os.environ.get("FAKE_TORCH_VERSION", "2.11.0+cu130")
backend, settings = "native", []
if "FAKE_TORCH" in os.environ:
    ctypes.CDLL(os.environ["FAKE_TORCH_RUNTIME"])
    ctypes.CDLL(os.environ["FAKE_TORCH"])


def run_backward(work):
    def autograd_thread():
        driver.libc.prctl(15, b"pt_autograd_0")  # PR_SET_NAME
        work()

    thread = threading.Thread(target=autograd_thread)
    thread.start()
    thread.join()


_C = SimpleNamespace(
    _cuda_init=driver.start,
    _accelerator_setAllocatorSettings=settings.append,
    _cuda_memorySnapshot=lambda: {"segments": [{"blocks": [{"address": 512}]}]},
)
cuda = SimpleNamespace(get_allocator_backend=lambda: backend)
autograd = SimpleNamespace(_engine_run_backward=run_backward)
