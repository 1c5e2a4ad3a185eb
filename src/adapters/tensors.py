"""Lists the tensors that the program's variables refer to, so that a report can name them.

The library runs this text after a finding, in a thread of its own, and reads `result`. It calls
none of the program's own code, and nothing that waits for the GPU.
"""

from __future__ import annotations

import gc
import json
import sys
from collections import deque
from itertools import islice
from types import FrameType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

THREAD: int = globals()["THREAD"]  # the one that met the error; the library defines it

FRAMES, MEMBERS, OBJECTS, DEPTH, KEY_LENGTH = 200, 256, 20000, 6, 40
MODULE_TABLES = ("_parameters", "_buffers", "_modules")  # of a torch.nn.Module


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


def search(frames: list[FrameType], seen: set[int]) -> Iterator[dict[str, Any]]:
    """Breadth first, so that a tensor gets its shortest name."""
    queue = deque(
        (name, value, 0)
        for frame in frames
        for name, value in list(frame.f_locals.items())
        if type(name) is str and not name.startswith("__")
    )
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
    for _, innermost in sorted(sys._current_frames().items(), key=lambda item: item[0] != THREAD):
        frame: FrameType | None = innermost
        for _ in range(FRAMES):
            if frame is None or frame.f_globals is globals():
                break
            yield frame
            frame = frame.f_back


def is_users(frame: FrameType) -> bool:
    return not any(part in frame.f_code.co_filename for part in ("-packages/", "/lib/python3"))


def list_tensors() -> str:
    """The user's own names come first."""
    frames = list(running_frames())
    seen: set[int] = set()
    tensors = list(search([frame for frame in frames if is_users(frame)], seen))
    tensors += search([frame for frame in frames if not is_users(frame)], seen)
    return json.dumps(tensors)


# A collection could free a tensor, and that call would wait for the report that waits for this.
collecting = gc.isenabled()
gc.disable()
try:
    result = list_tensors()
finally:
    if collecting:
        gc.enable()
