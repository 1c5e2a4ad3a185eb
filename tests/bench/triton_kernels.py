"""A user's own kernels. The product fills shared memory, and so leaves a check little L1 cache."""

import triton
import triton.language as tl

ROWS, COLUMNS, DEPTH = tl.constexpr(128), tl.constexpr(256), tl.constexpr(64)


@triton.jit
def product(a, b, c, size: tl.constexpr):
    i = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    j = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, size, DEPTH):
        k = start + tl.arange(0, DEPTH)
        total += tl.dot(tl.load(a + i * size + k[None, :]), tl.load(b + k[:, None] * size + j))
    tl.store(c + i * size + j, total.to(tl.float16))


def multiply(a, b, c):
    size = len(a)
    product[size // ROWS.value, size // COLUMNS.value](a, b, c, size, num_warps=8, num_stages=4)


@triton.jit
def five_points(source, target, width, BLOCK: tl.constexpr):
    column = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    i, inner = (tl.program_id(1) + 1) * width + column, (column > 0) & (column < width - 1)
    total = tl.load(source + i) + tl.load(source + i - width) + tl.load(source + i + width)
    total += tl.load(source + i - 1, inner) + tl.load(source + i + 1, inner)
    tl.store(target + i, total / 5, inner)


def smooth(source, target):
    height, width = source.shape
    five_points[width // 1024, height - 2](source, target, width, 1024)
