"""Tells gpuguard what a program does inside its buffers. Without gpuguard, the calls do nothing.

They take a PyTorch tensor or anything with `__cuda_array_interface__`, and act in the order of
that array's current stream. Any thread may make them.
"""

from __future__ import annotations

import ctypes
import itertools
import math
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Iterator

__all__ = ["check", "mark_allocated", "mark_freed", "name", "present"]

_PIECE_LIMIT = 1 << 20  # of one array with gaps
_ADDRESS, _INT, _TEXT = ctypes.c_uint64, ctypes.c_int, ctypes.c_char_p
_library = ctypes.CDLL(None)  # its calls let go of the GIL, which a report needs to name tensors
_PRESENT = hasattr(_library, "gpuguard_v1_mark_array")
if _PRESENT:
    _library.gpuguard_v1_mark_array.argtypes = (_ADDRESS, _ADDRESS, _INT, ctypes.c_void_p)
    _library.gpuguard_v1_mark_array.restype = _TEXT
    _library.gpuguard_v1_name_array.argtypes = (_ADDRESS, _TEXT)
    _library.gpuguard_v1_check_array.argtypes = (_ADDRESS,)
    _library.gpuguard_v1_show_array.argtypes = (_ADDRESS, _ADDRESS, _TEXT, ctypes.c_void_p)
    _library.gpuguard_v1_show_array.restype = ctypes.c_bool


class _Layout(NamedTuple):
    address: int
    item_size: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # in bytes; None if it has no gaps
    stream: int
    dtype: str


def _layout_of(array: Any) -> _Layout:
    torch: Any = sys.modules.get("torch")
    if torch and isinstance(array, torch.Tensor):
        if not array.is_cuda:
            raise ValueError(f"gpuguard needs a CUDA tensor, and this one is on {array.device}")
        size = array.element_size()
        strides = None if array.is_contiguous() else tuple(size * step for step in array.stride())
        stream = torch._C._cuda_getCurrentRawStream(array.get_device())
        dtype = str(array.dtype).rpartition(".")[2]
        return _Layout(array.data_ptr(), size, array.shape, strides, stream, dtype)
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is None:
        raise TypeError(
            "gpuguard needs a CUDA tensor or an array with __cuda_array_interface__, "
            f"not {type(array).__name__}"
        )
    size = int(interface["typestr"][2:].partition("[")[0])
    stream = interface.get("stream") or 0
    dtype = {"f": "float", "c": "complex"}.get(interface["typestr"][1], "int") + str(8 * size)
    address, strides = interface["data"][0], interface.get("strides")
    return _Layout(address, size, interface["shape"], strides, stream, dtype)


def _pieces(layout: _Layout) -> tuple[int, Iterator[int]]:
    """The size of the stretches that have no gaps, and where each begins."""
    start, size, count = layout.address, layout.item_size, math.prod(layout.shape)
    if layout.strides is None or not count:
        return size * count, iter((start,))
    axes: list[range] = []
    for _, stride, axis in sorted((abs(step), step, i) for i, step in enumerate(layout.strides)):
        length = layout.shape[axis]
        start += min(0, (length - 1) * stride)
        if abs(stride) <= size and not axes:
            size += (length - 1) * abs(stride)
        elif length > 1:
            axes.append(range(0, length * abs(stride), abs(stride)))
    if (count := math.prod(map(len, axes))) > _PIECE_LIMIT:
        raise ValueError(f"gpuguard can take {_PIECE_LIMIT:,} pieces of an array, not {count:,}")
    return size, (start + sum(steps) for steps in itertools.product(*reversed(axes)))


def _mark(array: Any, freed: bool) -> None:
    layout = _layout_of(array)
    size, starts = _pieces(layout)
    for start in starts:
        if problem := _library.gpuguard_v1_mark_array(start, size, freed, layout.stream):
            raise ValueError(
                f"gpuguard cannot mark {size:,} bytes at {start:#x}: {problem.decode()}"
            )


def _show(layout: _Layout) -> None:
    """The library says whether it wants to see any."""
    show, dtype = _library.gpuguard_v1_show_array, layout.dtype.encode()
    if show(0, 0, dtype, None):
        size, starts = _pieces(layout)
        for start in starts:
            show(start, size, dtype, layout.stream)


def present() -> bool:
    """Whether this process runs under gpuguard."""
    return _PRESENT


def mark_freed(array: object) -> None:
    """Makes any access to these elements an error, in a graph's replay too."""
    if _PRESENT:
        _mark(array, True)


def mark_allocated(array: object) -> None:
    """Makes these elements usable again, and unwritten as far as --checks=init goes."""
    if _PRESENT:
        _mark(array, False)


def name(array: object, text: str) -> None:
    """Names the buffer that holds the array, for reports. The first 255 bytes are kept."""
    if not _PRESENT:
        return
    layout = _layout_of(array)
    named = _library.gpuguard_v1_name_array(layout.address, text.encode(errors="replace"))
    if not named and all(layout.shape):
        raise ValueError(
            f"gpuguard cannot name {layout.address:#x}: it is not in a live CUDA buffer"
        )


def check(*arrays: object) -> int:
    """Waits for the arrays' devices, or with none for the current one. Returns the number of errors
    in this process so far, suppressed ones included. Under --checks=nan, a NaN in one of the
    arrays is an error."""
    if not _PRESENT:
        return 0
    layouts = [_layout_of(array) for array in arrays]
    for layout in layouts:
        _show(layout)
    addresses = [layout.address for layout in layouts]
    return int(max(map(_library.gpuguard_v1_check_array, addresses or [0])))
