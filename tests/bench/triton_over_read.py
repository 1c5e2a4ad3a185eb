"""A read of one element too many. It stays in the buffer's slack, where no guard page sees it."""

import torch
import triton
import triton.language as tl


@triton.jit
def copy_one_more(source, target, count, BLOCK: tl.constexpr):
    index = tl.arange(0, BLOCK)
    tl.store(target + index, tl.load(source + index, mask=index <= count))


def over_read():
    source, target = torch.ones(1001, device="cuda"), torch.empty(1024, device="cuda")
    copy_one_more[(1,)](source, target, len(source), 1024)
    torch.cuda.synchronize()
