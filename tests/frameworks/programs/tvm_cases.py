"""Runs the kernels of build_tvm_kernels.py. The tests look for the lines with comments."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import torch
import tvm_ffi
import tvm_kernels

FOLDER = Path(tvm_kernels.__path__[0])
ctypes.CDLL(FOLDER / "libtvm_runtime_cuda.so", ctypes.RTLD_GLOBAL)


@tvm_ffi.register_global_func("tvm_callback_cuda_compile")
def compile_source(source, *_):
    """TVM's modules hold CUDA source, and its bare runtime has no compiler."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cu").write_text(source)
        subprocess.run(["nvcc", "-ptx", "kernel.cu"], cwd=folder, check=True)
        return bytearray(Path(folder, "kernel.ptx").read_bytes())


def loop_too_long(bug):
    module = tvm_ffi.load_module(str(FOLDER / f"fill{1001 + bug}.so"))
    array = torch.empty(1001, device="cuda")  # made
    module.fill(array)  # launched
    return array.sum().item()
