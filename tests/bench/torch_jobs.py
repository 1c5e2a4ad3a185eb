"""The benchmark's PyTorch jobs, as a worker (see bench_workers.py).

    python torch_jobs.py JOB... SOCKET

Each job builds its model and returns a function that takes one step. `tiny` shrinks the batch.
"""

import gc
import json
import socket
import sys
import time

import torch
import torch._dynamo  # the optimizers import it at first use, which would be in our turn
from torch import nn
from torch.nn import functional

WIDTH, HEADS, LAYERS, VOCABULARY, CONTEXT = 768, 12, 12, 32000, 1024
WARM_UP_STEPS, LEAST_WARM_UP_SECONDS, MOST_WARM_UP_SECONDS = 10, 0.2, 1.5
LEAST_STEPS, MEASURE_SECONDS = 3, 1.5


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x, cache):
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        if cache is not None:
            if self in cache:
                k, v = (torch.cat(pair, 2) for pair in zip(cache[self], (k, v), strict=True))
            cache[self] = k, v
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=cache is None)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY))

    def forward(self, tokens, cache=None):
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x, cache)
        return self.head(x).flatten(0, 1)


def training(model, x, labels, capturable=False):
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, capturable=capturable)

    def step():
        optimizer.zero_grad()
        with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False):
            loss = functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()

    return step


def transformer(tiny):
    tokens = torch.randint(VOCABULARY, (1 if tiny else 16, CONTEXT))
    return training(Transformer(), tokens, tokens.roll(-1, 1).flatten())


def resnet(tiny):
    from torchvision.models import resnet50

    batch = 2 if tiny else 128
    return training(resnet50(), torch.randn(batch, 3, 224, 224), torch.randint(1000, (batch,)))


def mlp(tiny, capturable=False):
    layers = [part for _ in range(2 if tiny else 60) for part in (nn.Linear(61, 61), nn.GELU())]
    x, labels = torch.randn(64, 61), torch.randint(61, (64,))
    return training(nn.Sequential(*layers), x, labels, capturable)


def decode(_):
    model, token, cache = Transformer().bfloat16(), torch.tensor([[1]]), {}
    # cuDNN's attention would build a plan for each new length, and that would be all we timed.
    torch.backends.cuda.enable_cudnn_sdp(False)
    generated = []

    @torch.no_grad()
    def step():
        if len(generated) % 64 == 0:
            cache.clear()
        token.copy_(model(token, cache).argmax())
        generated.append(token.item())

    return step


def graph(tiny):
    step, captured, side = mlp(tiny, capturable=True), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        step()
    with torch.cuda.graph(captured, stream=side):
        step()
    captured.tensors = step  # the graph only holds their addresses
    return captured.replay


def matmul(_):
    import triton_matmul

    a, b, c = (torch.ones(4096, 4096, dtype=torch.half) for _ in range(3))
    return lambda: triton_matmul.multiply(a, b, c)


JOBS = {job.__name__: job for job in (transformer, resnet, mlp, decode, graph, matmul)}


def build(name, tiny):
    torch.manual_seed(0)
    with torch.device("cuda"):
        return JOBS[name](tiny)


def timed(step):
    start = time.perf_counter()
    step()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def measure(step):
    timed(step)
    warm_up, steps = [], []
    while sum(warm_up) < MOST_WARM_UP_SECONDS and (
        len(warm_up) < WARM_UP_STEPS or sum(warm_up) < LEAST_WARM_UP_SECONDS
    ):
        warm_up.append(timed(step))
    while len(steps) < LEAST_STEPS or sum(steps) < MEASURE_SECONDS:
        steps.append(timed(step))
    return steps


def answer(request, names):
    if request in JOBS:
        steps = measure(build(request, tiny=False))
        return {
            "steps": steps,
            "launches": len(steps) * (1 if request in ("graph", "matmul") else 100),
        }
    for name in names if request == "prepare" else []:
        timed(build(name, tiny=True))
    return {}


def main():
    *names, address = sys.argv[1:]
    if "resnet" in names:
        import torchvision  # noqa: F401
    gc.freeze()  # so that collecting between jobs is quick
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        for request in connection.makefile():
            reply = answer(request.strip(), names)
            gc.collect()
            torch.cuda.empty_cache()
            connection.sendall(json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    main()
