"""Bugs that only --checks finds. The tests look for the lines with
comments. None needs a sleep to go wrong."""

import torch
import triton
import triton.language as tl


@triton.jit
def split_sum(rows, totals, WIDTH: tl.constexpr):
    row, column = tl.program_id(0), tl.program_id(1) * 1024 + tl.arange(0, 1024)
    tl.atomic_add(totals + row, tl.sum(tl.load(rows + row * WIDTH + column)))


@triton.jit
def note_maximum(rows, maximum, ATOMIC: tl.constexpr):
    largest = tl.max(tl.load(rows + tl.program_id(0) * 1024 + tl.arange(0, 1024)))
    if ATOMIC:
        tl.atomic_max(maximum, largest)
    else:
        tl.store(maximum, largest)


def programs_store_to_one_place(bug):
    rows = torch.arange(64 * 1024, device="cuda", dtype=torch.int32)
    maximum = torch.zeros(1, device="cuda", dtype=torch.int32)  # made
    note_maximum[(64,)](rows, maximum, not bug)  # launched
    return maximum.item()


@triton.jit
def add_one(values, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(values + i, tl.load(values + i, mask=i < n) + 1, mask=i < n)


def spare_threads_in_place():
    """Several threads load each element, and only the first of them stores it."""
    totals = []
    for dtype in (torch.float32, torch.bfloat16):
        for block in (1, 16, 128):
            values = torch.zeros(1001, device="cuda", dtype=dtype)
            for _ in range(10):
                add_one[(triton.cdiv(1001, block),)](values, 1001, block, num_warps=8)
            totals.append(values.float().sum().item())
    return totals


@triton.jit
def append_row(cache, lengths, BARRIER: tl.constexpr):
    length = tl.load(lengths + tl.program_id(0))
    if BARRIER:
        tl.debug_barrier()
    tl.store(lengths + tl.program_id(0), length + 1)
    tl.store(cache + (tl.program_id(0) * 2 + length) * 256 + tl.arange(0, 256), 1.0)


def length_changes_under_its_readers(bug):
    """The same shape of load, but here every thread needs the value."""
    cache = torch.zeros(64, 2, 256, device="cuda")
    lengths = torch.zeros(64, device="cuda", dtype=torch.int32)  # made
    append_row[(64,)](cache, lengths, not bug, num_warps=8)  # launched
    return cache[:, 0].sum().item()


def unwritten_sum(bug):
    rows = torch.ones(64, 4096, device="cuda")
    totals = (torch.empty if bug else torch.zeros)(64, device="cuda")  # made
    split_sum[(64, 4)](rows, totals, 4096)  # launched
    return totals[0].item()


def unwritten_operand(bug):
    bias = (torch.empty if bug else torch.zeros)(1001, device="cuda")  # made
    shifted = bias + 1  # launched
    return shifted.sum().item()


def no_wait_stream(bug):
    side = torch.cuda.Stream()
    x = torch.zeros(1 << 22, device="cuda")  # made
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        x.add_(1)  # other
    if not bug:
        torch.cuda.current_stream().wait_stream(side)
    y = x * 1  # launched
    torch.cuda.synchronize()
    return y.sum().item()


def no_record_stream(bug):
    side = torch.cuda.Stream()
    x = torch.full((1 << 22,), 1.0, device="cuda")  # made
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        y = x * 1  # other
    if not bug:
        x.record_stream(side)
    del x  # freed
    z = torch.full((1 << 22,), 2.0, device="cuda")  # launched
    torch.cuda.synchronize()
    return [y.sum().item(), z.sum().item()]


def prefetching_loader():
    side, total, batch = torch.cuda.Stream(), torch.zeros((), device="cuda"), None
    for number in range(10):
        with torch.cuda.stream(side):
            upcoming = torch.full((5001,), float(number)).pin_memory().cuda(non_blocking=True) * 2
        if batch is not None:
            total += batch.sum()
        torch.cuda.current_stream().wait_stream(side)
        batch = upcoming
        batch.record_stream(torch.cuda.current_stream())
    return total.item()


def padding_rows(bug):
    """The rows that only pad the batch all go to slot 0."""
    cache = torch.zeros(128, 64, device="cuda")  # made
    slots, rows = torch.arange(128, device="cuda"), torch.rand(128, 64, device="cuda")
    slots[64:] *= not bug
    cache[slots] = rows  # launched
    return torch.equal(cache[1:64], rows[1:64])


def grouped_tail(bug):
    """grouped_mm leaves the rows after the last group, and a weight of zero does not hide a NaN."""
    with torch.device("cuda"):
        tokens, experts = torch.ones(256, 128).bfloat16(), torch.ones(4, 128, 128).bfloat16()
        ends, routed = torch.tensor([48, 96, 144, 192]).int(), torch.arange(256)[:, None] < 192
    out = torch.nn.functional.grouped_mm(tokens, experts.transpose(1, 2), offs=ends)  # made
    if not bug:
        out.masked_fill_(~routed, 0)
    weighted = out * routed.bfloat16()  # launched
    return weighted.float().sum().item()


def unwritten_cache_rows(bug):
    """Attention runs over the whole cache, and masks the rows that have no token yet."""
    cache = (torch.empty if bug else torch.zeros)(512, 64, device="cuda", dtype=torch.half)  # made
    cache[:100] = 1
    keys, query = torch.ones_like(cache), torch.ones(8, 64, device="cuda", dtype=torch.half)
    mask = torch.where(torch.arange(512, device="cuda") < 100, 0, -torch.inf).half()
    torch.softmax(query @ keys.T + mask, 1) @ keys  # cuBLAS sets itself up
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        weights = torch.softmax(query @ keys.T + mask, 1)
        logits = (weights @ cache).float() * 2  # captured
    graph.replay()  # launched
    return logits.sum().item()
