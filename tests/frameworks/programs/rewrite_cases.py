"""Jobs whose every bit must survive checked copies, and reads that only those can see or survive.

A job uses no operator whose result depends on timing. The tests look for the lines with comments.
"""

import hashlib

import torch
import triton
import triton.language as tl
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from triton.tools.tensor_descriptor import TensorDescriptor

DEVICE = "cuda"
TILE = tl.constexpr(64)


def noise(*shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator).to(DEVICE, dtype)


def digests(tensors):
    """One for each tensor, so that a difference says where it is."""
    tensors = [tensor.detach().cpu().contiguous() for tensor in tensors]
    assert all(tensor.isfinite().all() for tensor in tensors)
    contents = (tensor.flatten().view(torch.uint8).numpy() for tensor in tensors)
    return [hashlib.sha256(each).hexdigest()[:12] for each in contents]


def optimizers():
    """More tensors than one launch takes, some of several chunks, and most of odd sizes."""
    results = []
    for kind, options in (
        (torch.optim.AdamW, {"foreach": True}),
        (torch.optim.AdamW, {"fused": True}),
        (torch.optim.SGD, {"foreach": True, "momentum": 0.9}),
    ):
        weights = [noise(size).requires_grad_() for size in (*range(1, 400, 3), 65536, 200001)]
        optimizer = kind(weights, lr=0.01, **options)
        for _ in range(3):
            for weight in weights:
                weight.grad = weight.detach().sin()
            torch.nn.utils.clip_grad_norm_(weights, 1, foreach=True)
            optimizer.step()
        results.append(torch.cat(weights))
    return digests(results)


def concatenation():
    results = []
    for dtype in (torch.int8, torch.bfloat16, torch.float32, torch.float64):
        parts = [noise(5, width, dtype=dtype) for width in range(150)]
        aligned = [noise(8, 64 * width, dtype=dtype) for width in range(1, 5)]
        results += [torch.cat(parts, 1), torch.cat([part.T for part in parts])]
        results += [torch.cat(aligned, 1), torch.stack([part[:, -1] for part in parts[1:]])]
    return digests(results)


def indexing():
    """Each reaches the first and last row. The sums are of whole numbers, so exact in any order."""
    table = (noise(1001, 37) * 8).round().requires_grad_()
    rows = torch.arange(3003, device=DEVICE) * 10 % 1001
    picked = functional.embedding(rows, table)
    picked.backward(picked.detach())
    x, picked, spread = table.detach(), picked.detach(), rows[:, None].expand(-1, 37)
    return digests(
        [
            table.grad,
            x[rows - 1001, rows % 37],
            x[x > 0],
            x.index_select(0, rows),
            x.gather(0, spread),
            x.scatter_add(0, spread, picked),
            x.index_add(0, rows, picked),
            x.index_put((rows,), picked, accumulate=True),
            *x.sort(dim=0, stable=True),
            x.topk(5).values,
            x.cumsum(0),
            x.flip(0, 1),
        ]
    )


def flash_attention():
    """The queries' gradient is summed by atomics, so it is left out. The last shape decodes, and
    meets the overrun that has a built-in suppression."""
    results = []
    for queries, keys, width in ((333, 333, 64), (200, 200, 128), (77, 77, 256), (1, 1500, 64)):
        q, k, v = (
            noise(1, 12, length + i, width, dtype=torch.bfloat16)[:, :, i:].clone().requires_grad_()
            for i, length in enumerate((queries, keys, keys))
        )
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            attended = functional.scaled_dot_product_attention(q, k, v, is_causal=queries > 1)
        results += [attended, *torch.autograd.grad(attended, (k, v), attended.detach())]
    return digests(results)


@triton.jit
def product(a, b, c, rows, columns, depth):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None]
    j = tl.program_id(1) * 128 + tl.arange(0, 128)[None, :]
    total = tl.zeros((128, 128), tl.float32)
    for start in range(0, depth, TILE):
        k = start + tl.arange(0, TILE)
        left = tl.load(a + i * depth + k[None, :], (i < rows) & (k[None, :] < depth), 0)
        right = tl.load(b + k[:, None] * columns + j, (k[:, None] < depth) & (j < columns), 0)
        total += tl.dot(left, right)
    tl.store(c + i * columns + j, total, (i < rows) & (j < columns))


def check_product(a, b, c):
    torch.testing.assert_close(c.cpu(), a.cpu().float() @ b.cpu().float(), rtol=0.01, atol=0.01)


def triton_product():
    """Multiples of 16 get asynchronous copies, whose masked addresses lie beyond the matrices."""
    results = []
    for rows, columns, depth in ((300, 272, 400), (129, 131, 67)):
        a, b = noise(rows, depth, dtype=torch.half), noise(depth, columns, dtype=torch.half)
        c = torch.zeros(rows, columns, device=DEVICE)
        grid = triton.cdiv(rows, 128), triton.cdiv(columns, 128)
        product[grid](a, b, c, rows, columns, depth, num_warps=8, num_stages=3)
        check_product(a, b, c)
        results.append(c)
    return digests(results)


@triton.jit
def attend(q, k, v, result, length):
    lanes = tl.arange(0, TILE)
    rows = tl.program_id(0) * TILE + lanes[:, None]
    queries = tl.load(q + rows * TILE + lanes[None, :], rows < length, 0)
    highest = tl.full((TILE,), -1e30, tl.float32)
    weight, total = tl.zeros((TILE,), tl.float32), tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, length, TILE):
        present = start + lanes < length
        places = (start + lanes[:, None]) * TILE + lanes[None, :]
        scores = tl.dot(queries, tl.trans(tl.load(k + places, present[:, None], 0))) / 8
        scores = tl.where(present[None, :], scores, -1e30)
        higher = tl.maximum(highest, tl.max(scores, 1))
        shares, decay = tl.exp(scores - higher[:, None]), tl.exp(highest - higher)
        values = tl.load(v + places, present[:, None], 0)
        total = total * decay[:, None] + tl.dot(shares.to(tl.float16), values)
        weight, highest = weight * decay + tl.sum(shares, 1), higher
    tl.store(result + rows * TILE + lanes[None, :], total / weight[:, None], rows < length)


def triton_attention():
    length = 333
    q, k, v = (part.clone() for part in noise(3, length, TILE.value, dtype=torch.half))
    result = torch.zeros(q.shape, device=DEVICE)
    attend[(triton.cdiv(length, TILE.value),)](q, k, v, result, length, num_stages=3)
    q, k, v = (part.cpu().float() for part in (q, k, v))
    torch.testing.assert_close(result.cpu(), (q @ k.T / 8).softmax(1) @ v, rtol=0.01, atol=0.01)
    return digests([result])


@triton.jit
def described_product(a, b, c, depth):
    i, j = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    total = tl.zeros((TILE, TILE), tl.float32)
    for k in range(0, depth, TILE):
        total += tl.dot(a.load([i, k]), b.load([k, j]))
    c.store([i, j], total)


def describe(matrix, rows):
    return TensorDescriptor(matrix, [rows, matrix.shape[1]], matrix.stride(), [TILE.value] * 2)


def tensor_descriptors(bug):
    """The tiles hang over every edge, which is fine while the descriptors tell the truth."""
    a = noise(98, 72, dtype=torch.half)  # made
    b, c = noise(72, 88, dtype=torch.half), torch.zeros(98, 88, device=DEVICE)
    described_product[2, 2](describe(a, 98 + bug), describe(b, 72), describe(c, 98), 72)  # launched
    check_product(a, b, c)
    return digests([c])


@triton.jit
def specialised_product(a, b, c, side):
    a = tl.make_tensor_descriptor(a, [side, side], [side, 1], [2 * TILE, TILE])
    b = tl.make_tensor_descriptor(b, [side, side], [side, 1], [2 * TILE, TILE])
    c = tl.make_tensor_descriptor(c, [side, side], [side, 1], [2 * TILE, 2 * TILE])
    i, j = tl.program_id(0) * 2 * TILE, tl.program_id(1) * 2 * TILE
    total = tl.zeros((2 * TILE, 2 * TILE), tl.float32)
    for k in tl.range(tl.cdiv(side, TILE), warp_specialize=True):
        total = tl.dot(a.load([i, k * TILE]), b.load([j, k * TILE]).T, total)
    c.store([i, j], total.to(tl.float16))


def warp_specialisation():
    """One group of warps loads and two multiply, ordered by barriers in shared memory."""
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device=DEVICE))
    a, b = (part / 8 for part in noise(2, 496, 496, dtype=torch.half))
    c = torch.zeros_like(a)
    kernel = specialised_product[4, 4](a, b, c, 496, num_warps=4, num_stages=2)
    assert "setmaxnreg" in kernel.asm["ptx"]
    check_product(a, b.T, c.float())
    return digests([c])


@triton.jit
def masked_sum(source, total, wanted, loaded):
    i = tl.arange(0, 1024)
    values = tl.load(source + i, i < loaded, 0)
    tl.store(total, tl.sum(values * (i < wanted)))


def read_in_graph(bug):
    """Beside a tensor of a graph's pool lies a canary, and that times zero is NaN."""
    ones, total = torch.ones(640, device=DEVICE), torch.zeros(1, device=DEVICE)
    masked_sum[(1,)](ones + ones, total, 640, 640)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        twos = ones + ones  # made
        masked_sum[(1,)](twos, total, 640, 656 if bug else 640)  # captured
    total.zero_()
    graph.replay()  # launched
    return total.item()


def harmless_read(bug, extra=16):
    """This size ends at a guard page."""
    twos, total = torch.full((640,), 2.0, device=DEVICE), torch.zeros(1, device=DEVICE)  # made
    masked_sum[(1,)](twos, total, 640, 640 + extra * bug)  # launched
    return total.item()


def longer_read(bug):
    """Goes further than the suppression allows, after a read that it covers."""
    return min(harmless_read(bug, extra) for extra in (16, 32))
