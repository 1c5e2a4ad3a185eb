"""The Sanitizer API calls the patches on a small stack, which their deepest calls have to fit."""

import re

import pytest
from decoder_listing import nvdisasm

STACK_BYTES = 400
CUBIN = re.compile(rb"\x7fELF.{14}\xbe\x00", re.DOTALL)  # its machine is EM_CUDA
FUNCTION = re.compile(r"^\.text\.(\S+):$", re.MULTILINE)
FRAME = re.compile(r" R1, (?:PT, PT, )?R1, (-?0x\w+)")
CALL = re.compile(r"CALL.*`\((\S+)\)")


def functions_in(cubin):
    parts = FUNCTION.split(nvdisasm("--print-code", cubin).stdout)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def stack_bytes(name, functions):
    frame = FRAME.search(functions[name])
    own = -int(frame[1], 16) % 2**32 if frame else 0
    callees = set(CALL.findall(functions[name])) & functions.keys()
    return own + max((stack_bytes(callee, functions) for callee in callees), default=0)


def test_the_patches_fit_their_stack_on_every_architecture(build, tmp_path):
    library = (build / "lib/libgpuguard.so").read_bytes()
    if b"gpuguard_race_global" not in library:
        pytest.skip("built without --thorough")
    deepest = []
    for start in CUBIN.finditer(library):
        (tmp_path / "code.cubin").write_bytes(library[start.start() :])
        functions = functions_in(tmp_path / "code.cubin")
        if "gpuguard_race_global" in functions:
            deepest.append(max((stack_bytes(name, functions), name) for name in functions))
    assert len(deepest) >= 5
    assert all(0 < size <= STACK_BYTES for size, _ in deepest), deepest
