"""A user's own kernel that fills shared memory, and so leaves the patches little L1 cache."""

import triton
import triton.language as tl

ROWS, COLUMNS, DEPTH = tl.constexpr(128), tl.constexpr(256), tl.constexpr(64)


@triton.jit
def kernel(a, b, c, size: tl.constexpr):
    i = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    j = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, size, DEPTH):
        k = start + tl.arange(0, DEPTH)
        total += tl.dot(tl.load(a + i * size + k[None, :]), tl.load(b + k[:, None] * size + j))
    tl.store(c + i * size + j, total.to(tl.float16))


def multiply(a, b, c):
    size = len(a)
    kernel[size // ROWS.value, size // COLUMNS.value](a, b, c, size, num_warps=8, num_stages=4)
