"""Lists the tensors that variables refer to, and Triton's kernels, so that a report can name them.

The library runs this text after a finding, in a thread of its own, and reads `result`. It calls
none of the program's own code, and nothing that waits for the GPU.
"""

from __future__ import annotations

import _thread
import gc
import json
import sys
from collections import deque
from itertools import chain, islice
from types import FrameType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

THREAD: int = globals()["THREAD"]  # the one that met the error; the library defines it

FRAMES, MEMBERS, OBJECTS, DEPTH, KEY_LENGTH = 200, 256, 20000, 6, 40
CO_OPTIMIZED = 1  # the flag of a function, as against a module or a class
MODULE_TABLES = ("_parameters", "_buffers", "_modules")  # of a torch.nn.Module
LIBRARIES = ("-packages/", "/lib/python3", "<gpuguard>")  # parts of their files' names
TRITON_TYPES = {"i1": "bool", "i32": "int", "i64": "long", "u32": "uint32_t", "u64": "uint64_t"}
TRITON_TYPES.update(fp32="float", fp64="double")


def describe(value: Any) -> tuple[int, str, int, list[int]] | None:
    """The address, dtype, element size and strides in elements. Subclasses can run any code."""
    kind = type(value)
    package = kind.__module__.partition(".")[0]
    if package == "torch" and kind.__name__ in ("Tensor", "Parameter"):
        dtype = str(value.dtype).rpartition(".")[2]
        return value.data_ptr(), dtype, value.element_size(), list(value.stride())
    if package == "cupy" and kind.__name__ == "ndarray":
        strides = [stride // value.itemsize for stride in value.strides]
        return value.data.ptr, value.dtype.name, value.itemsize, strides
    if package in ("jax", "jaxlib") and kind.__name__ == "ArrayImpl":
        strides = [1] * len(value.shape)
        for axis in reversed(range(1, len(strides))):
            strides[axis - 1] = strides[axis] * value.shape[axis]
        return value.unsafe_buffer_pointer(), value.dtype.name, value.dtype.itemsize, strides
    return None


def attributes(name: str, table: dict[Any, Any]) -> Iterator[tuple[str, Any]]:
    for key, member in islice(dict.items(table), MEMBERS):
        if type(key) is not str:
            continue
        if key in MODULE_TABLES:
            yield from attributes(name, member)
        else:
            yield f"{name}[{key}]" if key.isdigit() else f"{name}.{key}", member


def members(name: str, value: Any) -> Iterable[tuple[str, Any]]:
    kind = type(value)
    if issubclass(kind, dict):
        items = islice(dict.items(value), MEMBERS)
        return [(f"{name}[{k!r:.{KEY_LENGTH}}]", v) for k, v in items if type(k) in (str, int)]
    if kind in (list, tuple):
        return [(f"{name}[{i}]", member) for i, member in enumerate(value[:MEMBERS])]
    if issubclass(kind, (type, ModuleType, FunctionType)):
        return []
    return list(attributes(name, object.__getattribute__(value, "__dict__")))


def variables(frame: FrameType, traced: set[int]) -> list[tuple[Any, Any]]:
    """Before 3.13, f_locals is a copy that stays on the frame, and would keep its tensors alive.

    It is emptied again unless the program has it too, or a tracer is about to write it back.
    """
    copy = frame.f_locals
    found = list(copy.items())
    traced.update(id(value) for _, value in found if type(value) is FrameType)
    code = frame.f_code
    ours = type(copy) is dict and code.co_flags & CO_OPTIMIZED and sys.getrefcount(copy) == 3
    if ours and frame.f_trace is None and id(frame) not in traced:
        for name in code.co_varnames + code.co_cellvars + code.co_freevars:
            copy.pop(name, None)
    return found


def search(roots: list[tuple[Any, Any]], seen: set[int]) -> Iterator[dict[str, Any]]:
    """Breadth first, so that a tensor gets its shortest name."""
    queue = deque((k, v, 0) for k, v in roots if type(k) is str and not k.startswith("__"))
    for _ in range(OBJECTS):
        if not queue:
            return
        name, value, depth = queue.popleft()
        if id(value) in seen:
            continue
        seen.add(id(value))
        try:
            if found := describe(value):
                address, dtype, item_size, strides = found
                yield {
                    "name": name.encode(errors="replace").decode().replace("\0", "?"),
                    "dtype": dtype,
                    "shape": list(value.shape),
                    "strides": strides,
                    "item_size": item_size,
                    "address": address,
                }
            elif depth < DEPTH and len(queue) < OBJECTS:
                queue.extend((inner, member, depth + 1) for inner, member in members(name, value))
        except Exception:  # it has no members, or is a tensor with no memory of its own
            continue


def running_frames() -> Iterator[FrameType]:
    """Innermost first, and first those of the thread that met the error."""
    threads = sys._current_frames()
    del threads[_thread.get_ident()]  # this frame would be a cycle, and keep the others alive
    for _, innermost in sorted(threads.items(), key=lambda item: item[0] != THREAD):
        frame: FrameType | None = innermost
        for _ in range(FRAMES):
            if frame is None:
                break
            yield frame
            frame = frame.f_back


def crashed_frames() -> list[FrameType]:
    """Those that an uncaught exception has left, innermost first."""
    frames = []
    entry = getattr(sys, "last_traceback", None)
    while entry is not None:
        frames.append(entry.tb_frame)
        entry = entry.tb_next
    return frames[::-1][:FRAMES]


def is_users(frame: FrameType) -> bool:
    return not any(part in frame.f_code.co_filename for part in LIBRARIES)


def triton_parameters(kernel: Any) -> Iterator[dict[str, str]]:
    """Constants are compiled in, as is an integer that was 1. Triton adds its scratch pointers."""
    source = kernel.src
    for place, (name, kind) in enumerate(source.signature.items()):
        if kind != "constexpr" and not {name, (place,)} & source.constants.keys():
            yield {"name": str(name), "type": TRITON_TYPES.get(kind, str(kind))}
    for scratch in ("global_scratch_size", "profile_scratch_size"):
        if hasattr(kernel.metadata, scratch):
            yield {}


def triton_kernels() -> Iterator[dict[str, Any]]:
    compiled = getattr(sys.modules.get("triton.compiler.compiler"), "CompiledKernel", None)
    for kernel in gc.get_referrers(compiled) if compiled else ():
        try:
            if type(kernel) is compiled:
                yield {"kernel": kernel.name, "parameters": list(triton_parameters(kernel))}
        except Exception:  # it is still being compiled, or is from a version that we do not know
            continue


def list_tensors() -> str:
    """The user's own names come first."""
    users: list[tuple[Any, Any]] = []
    others: list[tuple[Any, Any]] = []
    traced: set[int] = set()
    for frame in chain(running_frames(), crashed_frames()):
        (users if is_users(frame) else others).extend(variables(frame, traced))
    seen: set[int] = set()
    tensors = [*({**each, "own": True} for each in search(users, seen)), *search(others, seen)]
    return json.dumps([*tensors, *triton_kernels()])


# A collection could free a tensor, and that call would wait for the report that waits for this.
collecting = gc.isenabled()
gc.disable()
try:
    result = list_tensors()
finally:
    if collecting:
        gc.enable()
