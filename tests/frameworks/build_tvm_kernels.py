"""Builds the TVM test's kernels, with the runtime that loads them, into SITE/tvm_kernels.

    python build_tvm_kernels.py SITE sm_90

This needs apache-tvm and no GPU. The test then needs only apache-tvm-ffi, and SITE on PYTHONPATH.
"""

import shutil
import sys
from pathlib import Path

import tvm
from tvm.script import tirx


def make_fill(threads):
    @tirx.prim_func
    def fill(out: tirx.Buffer((1001,), "float32")):
        for i in tirx.thread_binding(threads, thread="threadIdx.x"):
            out[i] = tirx.float32(1)

    return fill


site, architecture = sys.argv[1:]
folder = Path(site) / "tvm_kernels"
folder.mkdir(parents=True, exist_ok=True)
for threads in (1001, 1002):
    module = tvm.compile(make_fill(threads), target={"kind": "cuda", "arch": architecture})
    module.export_library(str(folder / f"fill{threads}.so"))
for name in ("libtvm_runtime.so", "libtvm_runtime_cuda.so"):
    shutil.copy(Path(tvm.__file__).parent / "lib" / name, folder)
