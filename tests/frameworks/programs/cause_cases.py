"""One bad value in a tensor sends an innocent kernel astray."""

import torch
import triton
import triton.language as tl


@triton.jit
def read_block(cache, table, out, stride, WIDTH: tl.constexpr):
    block = tl.load(table + tl.program_id(0))
    columns = tl.arange(0, WIDTH)
    tl.store(out + tl.program_id(0) * WIDTH + columns, tl.load(cache + block * stride + columns))


def unknown_token(bug):
    torch.manual_seed(0)
    embedding = torch.nn.Embedding(50257, 256).cuda()
    ids = torch.randint(0, 50257, (4, 128), device="cuda")
    ids[2, 77] = 50300 if bug else 50256
    return embedding(ids).sum().item()


def bad_label(bug):
    labels = torch.arange(64, device="cuda") % 10
    labels[41] = 10 if bug else 9
    return torch.nn.functional.cross_entropy(torch.zeros(64, 10, device="cuda"), labels).item()


def bad_block_id(bug):
    k = torch.zeros(512, 16, 64, device="cuda", dtype=torch.bfloat16)
    table = torch.arange(32, device="cuda", dtype=torch.int32)
    table[19] = 600 if bug else 511
    out = torch.empty(32, 64, device="cuda", dtype=torch.bfloat16)
    # With several warps at fault, a replay could name another one.
    read_block[(32,)](k, table, out, k.stride(0), 64, num_warps=1)
    return out.float().sum().item()
