"""Tells the library which views Triton kernels and custom operators are called with.

startup.py loads this under --checks=views.
"""

from __future__ import annotations

import ctypes
import functools
import struct
import sys
import threading
from types import CodeType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

RANK = 8
RECORD = struct.Struct(f"<QII{RANK}Q{RANK}Q39sx23sx48x")  # a struct view
PYTORCH_NAMESPACES = ("aten::", "prim::", "prims::", "profiler::")

offer = ctypes.PyDLL(None).gpuguard_v1_offer_views  # type: ignore[arg-type, unused-ignore]
offer.argtypes, offer.restype = (ctypes.c_char_p, ctypes.c_uint32), None


class Offered(threading.local):
    records: Any = b""  # the library uses them where they are


offered = Offered()


@functools.lru_cache(maxsize=4096)
def describe(name: str, dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> bytes:
    """A record less its address."""
    rest = (0,) * (RANK - len(shape))
    texts = name.encode(), str(dtype).rpartition(".")[2].encode()
    return RECORD.pack(0, dtype.itemsize, len(shape), *shape, *rest, *strides, *rest, *texts)[8:]


def is_view(tensor: Any) -> bool:
    """A single element is passed for its address, as a base."""
    try:
        is_part = tensor.nbytes < tensor.untyped_storage().nbytes() or not tensor.is_contiguous()
        return bool(is_part and tensor.numel() > 1 and tensor.dim() <= RANK)
    except RuntimeError:  # it has no storage of its own
        return False


def records_of(arguments: Iterable[tuple[str, Any]], kinds: tuple[type, ...]) -> bytes:
    """A kernel gets only addresses, so two different tensors that start together are left out."""
    tensors = [pair for pair in arguments if type(pair[1]) in kinds and pair[1].is_cuda]
    views = [pair for pair in tensors if is_view(pair[1])]
    if not views:
        return b""
    layouts: dict[int, Any] = {}
    for _, tensor in tensors:
        layout = tensor.dtype, tensor.shape, tensor.stride()
        if layouts.setdefault(address := tensor.data_ptr(), layout) != layout:
            layouts[address] = None
    records = b""
    for name, tensor in views:
        if layout := layouts.pop(address := tensor.data_ptr(), None):
            records += address.to_bytes(8, "little") + describe(name, *layout)
    return records


def watch(owner: Any, method: str, names_of: Callable[[Any], tuple[str, ...] | None]) -> None:
    """The views of the innermost call hold, since an operator can pass on others."""
    original = getattr(owner, method)

    @functools.wraps(original)
    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        names, torch = names_of(self), sys.modules.get("torch")
        if names is None or torch is None:
            return original(self, *args, **kwargs)
        arguments = (*zip(names, args), *kwargs.items())  # noqa: B905
        try:
            records = records_of(arguments, (torch.Tensor, torch.nn.Parameter))
        except RuntimeError:  # one is sparse, or stands for a tensor while that is traced
            records = b""
        outer = offered.records
        if not records and not outer:
            return original(self, *args, **kwargs)
        offered.records = ctypes.create_string_buffer(records)
        offer(offered.records, len(records) // RECORD.size)
        try:
            return original(self, *args, **kwargs)
        finally:
            offer(outer, len(outer) // RECORD.size)
            offered.records = outer

    setattr(owner, method, call)


def names_in(schema: Any) -> tuple[str, ...] | None:
    if schema.name.startswith(PYTORCH_NAMESPACES):
        return None
    return tuple(argument.name for argument in schema.arguments)


def names_of_operator(operator: Any) -> Any:
    """Of an overload, or of the first in a packet."""
    known = operator.__dict__
    if "_gpuguard_names" not in known:
        schema = known.get("_schema") or next(iter(operator._schemas.values()))
        known["_gpuguard_names"] = names_in(schema)
    return known["_gpuguard_names"]


def watch_operators(torch: Any) -> None:
    for owner in (torch._ops.OpOverload, torch._ops.OpOverloadPacket):
        watch(owner, "__call__", names_of_operator)


def watch_triton(jit: Any) -> None:
    watch(jit.JITFunction, "run", lambda kernel: kernel.arg_names)


def code_within(code: CodeType) -> list[CodeType]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [code, *(found for each in inner for found in code_within(each))]


CODE = code_within(sys._getframe().f_code)  # all of this file's
