"""Calls deepbind.cu as Julia would open it, so that it does not see preloaded functions."""

import ctypes
import os
import subprocess
import tempfile
from pathlib import Path


def deepbind_library(bug):
    library = Path(tempfile.mkdtemp(dir="."), "libdeepbind.so").resolve()
    source = Path(__file__).with_name("deepbind.cu")
    flags = ["-shared", "-Xcompiler=-fPIC", "-g", "-lineinfo"]
    subprocess.run(["nvcc", *flags, source, "-o", library], check=True)
    return ctypes.CDLL(library, os.RTLD_DEEPBIND).deepbind_library(int(bug))
