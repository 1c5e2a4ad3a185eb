"""What needs PyTorch's own memory pool, each with an overrun of a tensor of 1,001 floats. The tests
look for the lines with comments."""

import ctypes
import subprocess
from pathlib import Path

import torch
import triton
import triton.language as tl


@triton.jit
def fill(target, n):
    i = tl.arange(0, 2048)
    tl.store(target + i, i.to(tl.float32), mask=i < n)


@triton.jit
def fill_counted(target, count):
    i = tl.arange(0, 2048)
    tl.store(target + i, i.to(tl.float32), mask=i < tl.load(count))


@triton.jit
def peek(target, source, index):
    tl.store(target, tl.load(source + index))


def mem_pool(bug):
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        target = torch.empty(1001, device="cuda")  # made
        neighbour = torch.ones(1001, device="cuda")
    fill[(1,)](target, 1001 + bug)  # launched
    [segment] = pool.snapshot()
    assert 0 <= neighbour.data_ptr() - segment["address"] < segment["total_size"]
    return [target.sum().item(), neighbour.sum().item()]


def pluggable_pool(bug):
    source, library = Path(__file__).with_name("pluggable.cu"), Path("pluggable.so").resolve()
    subprocess.run(["nvcc", "-shared", "-Xcompiler=-fPIC", source, "-o", library], check=True)
    allocator = torch.cuda.memory.CUDAPluggableAllocator(str(library), "take", "give")
    pool = torch.cuda.MemPool(allocator.allocator())
    with torch.cuda.use_mem_pool(pool):
        target = torch.empty(1001, device="cuda")  # made
    fill[(1,)](target, 1001 + bug)  # launched
    result = [target.sum().item(), ctypes.c_int.in_dll(ctypes.CDLL(library), "segments").value]
    del target, pool
    return result


def symmetric_memory(bug):
    from torch.distributed import _symmetric_memory as symmetric

    torch.distributed.init_process_group(
        "nccl", rank=0, world_size=1, store=torch.distributed.HashStore()
    )
    target = symmetric.empty(1001, device="cuda:0")  # made
    handle = symmetric.rendezvous(target, torch.distributed.group.WORLD)
    fill[(1,)](target, 1001 + bug)  # launched
    handle.barrier()
    result = handle.get_buffer(0, (1001,), torch.float32).sum().item()
    torch.distributed.destroy_process_group()
    return [result, *target.shape]


def symmetric_pool(bug):
    from torch.distributed import _symmetric_memory as symmetric

    torch.distributed.init_process_group(
        "nccl", rank=0, world_size=1, store=torch.distributed.HashStore()
    )
    with torch.cuda.use_mem_pool(symmetric.get_mem_pool(torch.device("cuda:0"))):
        target = torch.empty(1001, device="cuda")  # made
    handle = symmetric.rendezvous(target, torch.distributed.group.WORLD)
    fill[(1,)](target, 1001 + bug)  # launched
    handle.barrier()
    result = handle.get_buffer(0, (1001,), torch.float32).sum().item()
    torch.distributed.destroy_process_group()
    return result


def compiled(mode, bug):
    """The overrun depends on data, and comes only once Python no longer runs the function."""
    calls = []

    @torch.library.custom_op(f"cases::{mode.replace('-', '_')}", mutates_args=())
    def ramp(count: torch.Tensor) -> torch.Tensor:
        calls.append(None)
        target = torch.empty(1001, device="cuda")
        fill_counted[(1,)](target, count)
        return target

    ramp.register_fake(lambda count: count.new_empty(1001, dtype=torch.float32))
    weight = torch.full((1001,), 0.5, device="cuda", requires_grad=True)
    step = torch.compile(lambda count: (ramp(count) * weight).sin().sum(), mode=mode)
    losses = []
    for number in range(8):
        weight.grad = None
        loss = step(torch.tensor([1001 + (bug and number == 6)], device="cuda"))
        loss.backward()
        losses += [loss.item(), weight.grad.sum().item()]
    assert len(calls) < 4, "the graph was not replayed"
    return losses


def reduce_overhead(bug):
    return compiled("reduce-overhead", bug)


def max_autotune(bug):
    product = torch.compile(lambda a: (a @ a).relu(), mode="max-autotune")
    sums = [product(torch.ones(24, 24, device="cuda")).sum().item() for _ in range(4)]
    return sums + compiled("max-autotune", bug)


def branching_graphs():
    """A graph break with a branch makes Inductor put the pool back to a checkpoint."""

    @torch.compile(mode="reduce-overhead")
    def branch(x):
        y = x.sin() + 1
        return y.cos() * 2 if y.sum() > 1001 else y.exp() - x

    signs = (1, 1, 1, 1, -1, -1, -1, 1, -1, 1)
    return [branch(torch.full((1001,), 0.5 * sign, device="cuda")).sum().item() for sign in signs]


def fifty_batch_sizes(bug):
    source, pool, graphs = (
        torch.ones(50, 1 << 18, device="cuda"),
        torch.cuda.graph_pool_handle(),
        [],
    )
    fill[(1,)](source, 1001)
    for batch in range(50, 0, -1):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=pool):
            target = torch.empty(1001, device="cuda")  # made
            fill[(1,)](target, 1001 + (bug and batch == 17))  # captured
            graphs.append((graph, (source[:batch] * 2 + 1).mean() + target.sum()))
            del target
    sums = []
    for graph, total in graphs * 3:
        graph.replay()  # launched
        sums.append(total.item())
    segments = [s for s in torch.cuda.memory_snapshot() if s["segment_pool_id"] == pool]
    assert sum(segment["total_size"] for segment in segments) < 3 * source.nbytes
    return sums


def fill_shared(connection, bug):
    target = connection.recv()
    fill[(1,)](target, 1024 + bug)
    torch.cuda.synchronize()
    del target


def shared_tensor(bug):
    context = torch.multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=fill_shared, args=(theirs, bug))
    child.start()
    neighbour, target = torch.ones(1024, device="cuda"), torch.zeros(1024, device="cuda")
    ours.send(target)
    child.join()
    return [target.sum().item(), neighbour.sum().item()]


def describe_pointer(tensor):
    """What an all-reduce over IPC asks of a tensor."""
    cuda, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64(tensor.data_ptr())

    def attribute(number):
        value = ctypes.c_uint64()
        assert cuda.cuPointerGetAttribute(ctypes.byref(value), number, address) == 0
        return value.value

    context, memory_type, is_managed, ipc_capable, start, size, pool = 1, 2, 8, 10, 11, 12, 17
    current = ctypes.c_uint64()
    cuda.cuCtxGetCurrent(ctypes.byref(current))
    assert attribute(context) == current.value
    assert 0 <= address.value - attribute(start) <= attribute(size) - tensor.nbytes
    handle = ctypes.create_string_buffer(64)
    exported = cuda.cuIpcGetMemHandle(handle, ctypes.c_uint64(attribute(start)))
    return [exported, *map(attribute, (memory_type, is_managed, ipc_capable, pool))]


def ipc_handles(bug):
    target = torch.empty(1001, device="cuda")  # made
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = target * 2
    answers = describe_pointer(target) + describe_pointer(captured)
    fill[(1,)](target, 1001 + bug)  # launched
    graph.replay()
    return [*answers, captured.sum().item()]


def statistics_and_history(bug):
    torch.cuda.synchronize()
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=100)
    before = torch.cuda.memory_stats()
    target = torch.empty(1001, device="cuda")  # made
    torch.empty(64 << 20, dtype=torch.uint8, device="cuda")
    fill[(1,)](target, 1001 + bug)  # launched
    after, snapshot = torch.cuda.memory_stats(), torch.cuda.memory._snapshot()
    torch.cuda.memory._record_memory_history(None)
    blocks = [block for segment in snapshot["segments"] for block in segment["blocks"]]
    [block] = [block for block in blocks if block["address"] == target.data_ptr()]
    assert block["frames"][0]["name"] == "statistics_and_history"
    trace = [entry["size"] for entry in snapshot["device_traces"][0]]
    return [block["requested_size"], *trace, *(after[key] - before[key] for key in sorted(after))]


def fsdp2(bug):
    from torch.distributed.fsdp import fully_shard
    from torch.testing._internal.distributed.fake_pg import FakeStore

    def between_layers(*_):
        target = torch.empty(1001, device="cuda")  # made
        fill[(1,)](target, 1001 + bug)  # launched

    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    model = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(4))).cuda()
    for part in (*model, model):
        fully_shard(part)
    model[2].register_forward_hook(between_layers)
    updater = torch.optim.AdamW(model.parameters())
    model(torch.ones(64, 1024, device="cuda")).sum().backward()
    updater.step()
    torch.cuda.synchronize()
    torch.distributed.destroy_process_group()
    return [int(state["step"]) for state in updater.state.values()]


def timed_span(bug):
    """The overrun comes in a launch that is timed, and so is checked only after its span."""
    target = torch.empty(1001, device="cuda")  # made
    count = torch.tensor([1001], device="cuda")
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for number in range(20):
        count.fill_(1001 + (bug and number == 15))
        start.record()
        fill_counted[(1,)](target, count)  # launched
        end.record()
        end.synchronize()
        assert start.elapsed_time(end) > 0
    return target.sum().item()


def read_before_in_a_loop(bug):
    total = torch.zeros(1, device="cuda")
    for _ in range(30):
        source = torch.ones(1001, device="cuda")  # made
        peek[(1,)](total, source, -1 if bug else 0)  # launched
    return total.item()
