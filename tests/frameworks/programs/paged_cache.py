"""The README's example: one entry of a block table points past the cache."""

import torch
import triton
import triton.language as tl


@triton.jit
def read_blocks(cache, table, out, stride):
    row, columns = tl.program_id(0), tl.arange(0, 64)
    values = tl.load(cache + tl.load(table + row) * stride + columns)
    tl.store(out + row * 64 + columns, values)


cache = torch.zeros(512, 16, 64, device="cuda")
table = torch.arange(32, device="cuda", dtype=torch.int32)
table[19] = 600
out = torch.empty(32, 64, device="cuda")
read_blocks[(32,)](cache, table, out, cache.stride(0))
torch.cuda.synchronize()
