"""Kernels that leave the views that they are given. The tests look for the lines with comments."""

import torch
import triton
import triton.language as tl


@triton.jit
def negate(x, token, head):
    p = x + tl.program_id(0) * token + tl.arange(0, 8)[:, None] * head + tl.arange(0, 64)[None, :]
    tl.store(p, -tl.load(p))


@triton.jit
def double(p, count):
    i = tl.arange(0, 512)
    tl.store(p + i, 2.0, mask=i < count)


@triton.jit
def double_both(first, second, stride, first_count, second_count):
    double(first + tl.program_id(0) * stride, first_count)
    double(second + tl.program_id(0) * stride, second_count)


@triton.jit
def double_from(start, count):
    double(start, count)


@triton.jit
def double_either(first, second, count):
    double(first if tl.program_id(0) else second, count)


def rope_slice(bug):
    q = torch.ones(32, 8, 192, device="cuda")  # made
    part = q[..., 128:]
    negate[(32,)](part, part.stride(0), part.size(2) if bug else part.stride(1))  # launched
    return q.sum().item()


def into_the_next_view(bug):
    qkv = torch.ones(4, 640, device="cuda")  # made
    q, k, _ = qkv.split([384, 128, 128], dim=1)
    double_both[(4,)](q, k, 640, 385 if bug else 384, 128)  # launched
    return qkv.sum().item()


def view_in_graph(bug):
    x, graph = torch.ones(4, 640, device="cuda"), torch.cuda.CUDAGraph()
    double_both[(4,)](x[:, :384], x[:, 384:512], 640, 384, 128)
    double_both[(4,)](x[:, :384], x[:, 384:512], 640, 384, 127)
    with torch.cuda.graph(graph):
        qkv = x + 1  # made
        q, k, v = qkv.split([384, 128, 128], dim=1)
        double_both[(4,)](q, k, 640, 384, 129 if bug else 128)  # captured
    for _ in range(5):
        graph.replay()  # launched
    return v.sum().item()


def custom_operator(bug):
    import cupy

    source = 'extern "C" __global__ void clear(float *row) { row[threadIdx.x] = 0; }'
    kernel = cupy.RawKernel(source, "clear")

    @torch.library.custom_op("cases::clear", mutates_args=["row"])
    def clear(row: torch.Tensor, count: int) -> None:
        kernel((1,), (count,), (cupy.uint64(row.data_ptr()),))  # launched

    table = torch.ones(4, 100, device="cuda")  # made
    with torch.inference_mode():
        torch.ops.cases.clear(table[1], 101 if bug else 100)
    return table.sum().item()


def bases():
    """An element that stands for its address, one of two views, and a view beside its whole."""
    x = torch.ones(4, 100, device="cuda")
    double_from[(1,)](x[1, 50], 100)
    double_either[(2,)](x[0], x[3], 100)
    double_both[(1,)](x[0, :10], x, 0, 10, 400)
    return x.sum().item()


def compiled_views():
    @torch.compile
    def step(x):
        y = x * 2
        double_from[(1,)](y, 100)
        torch._dynamo.graph_break()
        torch.compiler.disable(lambda: double_from[(1,)](y[1], 100))()
        return y + 1

    return [step(torch.ones(4, 100, device="cuda")).sum().item() for _ in range(2)]
