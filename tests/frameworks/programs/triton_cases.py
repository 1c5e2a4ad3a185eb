"""Bugs in Triton kernels on PyTorch tensors. The tests look for the lines with comments."""

import time

import torch
import triton
import triton.language as tl

BLOCK = tl.constexpr(2048)


@triton.jit
def twice(source, target, n, WRONG_MASK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    mask = i <= n if WRONG_MASK else i < n
    tl.store(target + i, 2 * tl.load(source + i, mask=mask), mask=mask)


@triton.jit
def scatter(target, index):
    tl.store(target + tl.load(index), 1.0)


@triton.jit
def peek(address, target):
    tl.store(target, tl.load(address.to(tl.pointer_type(tl.float32))))


@triton.jit
def copy(source, target, n, MASKED: tl.constexpr):
    i = tl.arange(0, 1024)
    mask = i < n if MASKED else i < 1024
    tl.store(target + i, tl.load(source + i, mask=mask), mask=mask)


def ramp(n):
    return torch.arange(n, dtype=torch.float32, device="cuda")


def wrong_mask_write(bug):
    target = torch.empty(1001, device="cuda")  # made
    twice[(1,)](ramp(2048), target, 1001, bug)  # launched
    return target.sum().item()


def wrong_mask_read(bug):
    source = torch.ones(1024, device="cuda")  # made
    target = ramp(2048)
    twice[(1,)](source, target, 1024, bug)  # launched
    return target.sum().item()


def unmasked_copy(bug):
    source = ramp(1000)
    target = torch.empty_like(source)  # made
    copy[(1,)](source, target, 1000, not bug)  # launched
    return target.sum().item()


def index_minus_one(bug):
    target = torch.zeros(100, device="cuda")  # made
    index = torch.tensor([-1 if bug else 99], device="cuda")
    scatter[(1,)](target, index)  # launched
    return target.sum().item()


def stale_data_ptr(bug):
    source = torch.ones(1000, device="cuda")  # made
    address = source.data_ptr()
    if bug:
        del source  # freed
    successor = torch.zeros(1000, device="cuda")
    peek[(1,)](address, successor)  # launched
    return successor.sum().item()


def custom_backward(bug):
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            return 2 * x

        @staticmethod
        def backward(_, gradient):
            padded = torch.nn.functional.pad(gradient, (0, 23))
            result = torch.empty(1001, device="cuda")  # made
            twice[(1,)](padded, result, 1001, bug)  # launched
            return result

    x = ramp(1001).requires_grad_()
    Double.apply(x).sum().backward()  # waiting
    return x.grad.sum().item()


def tensor_made_in_graph(bug):
    source = ramp(2048)
    twice[(1,)](source, ramp(2048), 1001, bug)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        target = torch.empty(1001, device="cuda")  # made
        twice[(1,)](source, target, 1001, bug)  # captured
    graph.replay()  # launched
    return target.sum().item()


def profile_then_fault(bug):
    source = torch.ones(1024, device="cuda")  # made
    target = ramp(2048)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        twice[(1,)](target, target, 1024, bug)
        torch.cuda.synchronize()
    assert any(event.name == "twice" for event in profile.events())
    print("faulting at", time.time(), flush=True)
    twice[(1,)](source, target, 1024, bug)  # launched
    return target.sum().item()
