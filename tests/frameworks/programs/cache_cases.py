"""Bugs of a serving engine's buffers that never leave them. The tests look for the lines with
comments."""

import random
import sys
from pathlib import Path

import torch
import triton
import triton.language as tl

sys.path.append(str(Path(__file__).parents[3] / "src/adapters"))  # for a plain run

import gpuguard

BLOCKS, WIDTH = 2000, 256


def staging_reuse(bug):
    staging, length = torch.tensor([0]).pin_memory(), torch.tensor([0], device="cuda")
    total, copied = torch.zeros(1, device="cuda"), torch.cuda.Event()
    for tokens in (96, 96, 100, 600):
        if not bug:
            copied.synchronize()
        staging[0] = tokens
        length.copy_(staging, non_blocking=True)  # copied
        copied.record()
        total += length
    return total.item()


def offloading():
    """A pinned and a registered buffer go back and forth. The host waits only at the end."""
    registered = torch.ones(1 << 20)
    torch.cuda.cudart().cudaHostRegister(registered.data_ptr(), registered.nbytes, 0)
    side, totals = torch.cuda.Stream(), []
    for host in (torch.ones(1 << 20).pin_memory(), registered):
        for _ in range(20):
            values = host.to("cuda", non_blocking=True) + 1
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                host.copy_(values, non_blocking=True)
            torch.cuda.current_stream().wait_stream(side)
        torch.cuda.synchronize()
        totals.append(host.sum().item())
    torch.cuda.cudart().cudaHostUnregister(registered.data_ptr())
    return totals


@triton.jit
def read_keys(keys, table, totals, WIDTH: tl.constexpr):
    block = tl.load(table + tl.program_id(0))
    tl.atomic_add(totals, tl.sum(tl.load(keys + block * WIDTH + tl.arange(0, WIDTH))))


def freed_block(bug):
    cache = torch.ones(2, BLOCKS, WIDTH, device="cuda")  # made
    table, total = torch.tensor([5, 77, 9], device="cuda"), torch.zeros(1, device="cuda")
    gpuguard.name(cache, "KV cache")
    gpuguard.mark_freed(cache[:, 77 if bug else 78])  # marked
    read_keys[(3,)](cache[1], table, total, WIDTH)  # launched
    assert gpuguard.check(total) == bug
    return total.item()


def freed_block_in_graph(bug):
    """Each step takes eight blocks and frees them again. Once, one is freed a step early."""
    cache = torch.ones(2, BLOCKS, WIDTH, device="cuda")  # made
    table, total = torch.arange(8, device="cuda"), torch.zeros(1, device="cuda")
    read_keys[(8,)](cache, table, total, WIDTH)
    graph, chance = torch.cuda.CUDAGraph(), random.Random(1)
    with torch.cuda.graph(graph):
        read_keys[(8,)](cache, table, total, WIDTH)  # captured
    gpuguard.mark_freed(cache[:, 1000:])
    for step in range(300):
        blocks = chance.sample(range(1000, BLOCKS), 8)
        for block in blocks:
            gpuguard.mark_allocated(cache[:, block])
            cache[:, block] = 1
        table.copy_(torch.tensor(blocks))
        if bug and step == 200:
            gpuguard.mark_freed(cache[:, blocks[3]])  # marked
        graph.replay()  # launched
        for block in blocks:
            gpuguard.mark_freed(cache[:, block])
    return total.item()


def record(step, pool):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, pool=pool):
        step()
    return graph


def workspace_made_in_capture(bug):
    x, y, z = (torch.ones(1024, device="cuda") for _ in range(3))
    pool, kept = torch.cuda.graph_pool_handle(), [] if bug else [torch.zeros_like(x)]

    def scale():
        torch.add(x * 3, x, out=y)  # temporary

    def count():
        if not kept:
            kept.append(torch.zeros_like(x))  # made
        torch.add(kept[0], x, out=z)  # captured

    scaling, first, second = [record(step, pool) for step in (scale, count, count)]
    for _ in range(3):
        first.replay()
        second.replay()
    scaling.replay()  # replayed
    second.replay()  # launched
    return z.sum().item()


def result_of_other_graph(bug):
    """A result lasts until a graph that was captured earlier is replayed."""
    x, y = torch.ones(1024, device="cuda"), torch.ones(1024, device="cuda")
    pool, results = torch.cuda.graph_pool_handle(), []
    earlier = record(lambda: torch.add(x * 3, x, out=y), pool)  # temporary
    later = record(lambda: results.append(x * 5), pool)  # made
    later.replay()
    earlier.replay()  # replayed
    if not bug:
        results[0].fill_(2)
        results[0].sum()
        earlier.replay()
        later.replay()
    return torch.neg(results[0]).sum().item()  # launched


def result_read_too_soon(bug):
    loss = torch.ones(1, device="cuda").to("cpu", non_blocking=True)  # copied
    if not bug:
        torch.cuda.current_stream().synchronize()
    return loss.item()  # used
