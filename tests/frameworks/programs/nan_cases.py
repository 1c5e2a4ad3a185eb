"""What --checks=nan finds. The tests look for the lines with comments."""

import contextlib

import torch

with contextlib.suppress(ImportError):  # a plain run has no such module
    import gpuguard


def half_overflow(bug):
    x = torch.ones(4, 384, device="cuda", dtype=torch.half)
    out = torch.zeros(4, device="cuda", dtype=torch.half)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        large = x * 300
        norm = large.norm(dim=1, keepdim=True)
        shares = large / norm  # captured
        out.copy_(shares.sum(1))
    x[2, 7] = 300 if bug else 3
    graph.replay()  # launched
    return out.cpu().sum().item()


def through_every_width(bug):
    x = torch.ones(64, 64, device="cuda", dtype=torch.double)
    x[3, 5] = -1 if bug else 1
    roots = x.sqrt()  # launched
    narrow = (roots.float() @ torch.eye(64, device="cuda")).to(torch.float8_e4m3fn)
    return narrow.bfloat16().to(torch.float8_e5m2).cpu().float().sum().item()


def only_tokens_are_fetched(bug):
    hidden = torch.ones(8, 256, device="cuda", dtype=torch.bfloat16)
    hidden[5:] = 0  # these only pad the batch
    hidden[2] *= not bug
    logits = hidden / hidden.sum(1, keepdim=True)  # launched
    if "gpuguard" in globals():
        gpuguard.check(logits[:5])
    return logits[:5].argmax(1).tolist()


def masks_and_integers():
    scores = torch.ones(64, 64, device="cuda").tril().log()
    integers = torch.tensor([-1, 2**31 - 1], device="cuda", dtype=torch.int32) * 1
    return [scores.cpu().exp().sum().item(), scores.softmax(1).sum().item(), *integers.tolist()]


def in_cupy(bug):
    import cupy

    x = cupy.ones(300, dtype=cupy.float32)
    x[17] = 0 if bug else 1
    shares = x / x  # launched
    return float((shares * 2).sum())
