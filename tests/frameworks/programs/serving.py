"""A small serving loop in the style of vLLM: a paged KV cache, weights in a MemPool, one graph for
each batch size with one pool for them all, and an output buffer that a second process reads."""

import random

import torch
import triton
import triton.language as tl
from torch import nn

BATCH_SIZES = range(60, 0, -2)
PAGE = tl.constexpr(16)  # tokens in a block of the cache
PAGES = tl.constexpr(8)  # blocks that a request can have
HEAD = tl.constexpr(128)
VOCABULARY = 8000


@triton.jit
def append_token(cache, rows, table, lengths, WIDTH: tl.constexpr):
    request, column = tl.program_id(0), tl.arange(0, WIDTH)
    position = tl.load(lengths + request) - 1
    block = tl.load(table + request * PAGES + position // PAGE)
    row = tl.load(rows + request * WIDTH + column)
    tl.store(cache + (block * PAGE + position % PAGE) * WIDTH + column, row)


@triton.jit
def attend(out, queries, cache, table, lengths, WIDTH: tl.constexpr):
    request, column = tl.program_id(0), tl.program_id(1) * HEAD + tl.arange(0, HEAD)
    position = tl.arange(0, PAGE * PAGES)
    present = position < tl.load(lengths + request)
    block = tl.load(table + request * PAGES + position // PAGE, mask=present, other=0)
    rows = (block * PAGE + position % PAGE)[:, None] * WIDTH + column[None, :]
    keys = tl.load(cache + rows, mask=present[:, None], other=0.0).to(tl.float32)
    query = tl.load(queries + request * WIDTH + column).to(tl.float32)
    scores = tl.where(present, tl.sum(keys * query[None, :], 1) / HEAD, -float("inf"))
    weights = tl.exp(scores - tl.max(scores))
    tl.store(out + request * WIDTH + column, tl.sum(keys * weights[:, None], 0) / tl.sum(weights))


class Layer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.query, self.key, self.merge = (nn.Linear(width, width) for _ in range(3))
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x, cache, table, lengths):
        (batch, width), normed = x.shape, self.norm(x)
        attended = torch.empty_like(x)
        append_token[(batch,)](cache, self.key(normed), table, lengths, width)
        attend[(batch, width // HEAD.value)](
            attended, self.query(normed), cache, table, lengths, width
        )
        x = x + self.merge(attended)
        return x + self.mlp(self.norm(x))


def read_tokens(connection):
    tokens = connection.recv()
    while connection.recv():
        connection.send(tokens.sum().item())


class Server:
    def __init__(self, layers, width, blocks, with_reader=True):
        torch.manual_seed(0)
        self.weights, self.blocks, self.random = torch.cuda.MemPool(), blocks, random.Random(0)
        torch.set_default_dtype(torch.bfloat16)
        with torch.device("cuda"):
            with torch.cuda.use_mem_pool(self.weights):
                self.embed, self.head = (
                    nn.Embedding(VOCABULARY, width),
                    nn.Linear(width, VOCABULARY),
                )
                self.layers = [Layer(width) for _ in range(layers)]
            self.caches = [torch.zeros(blocks, PAGE.value, width) for _ in range(layers)]
            self.tokens = torch.zeros(BATCH_SIZES[0], dtype=torch.long)
            self.table = torch.arange(BATCH_SIZES[0] * PAGES.value).view(-1, PAGES.value).int()
            self.lengths = torch.ones(BATCH_SIZES[0], dtype=torch.int32)
        torch.set_default_dtype(torch.float32)
        self.reader = self.start_reader() if with_reader else None
        self.graphs, pool, stream = {}, torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        for batch in BATCH_SIZES:
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                self.forward(batch)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, pool=pool, stream=stream):
                self.graphs[batch] = graph, self.forward(batch)

    def start_reader(self):
        context = torch.multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        self.process = context.Process(target=read_tokens, args=(theirs,), daemon=True)
        self.process.start()
        ours.send(self.tokens)
        return ours

    @torch.no_grad()
    def forward(self, batch):
        x = self.embed(self.tokens[:batch])
        for layer, cache in zip(self.layers, self.caches, strict=True):
            x = layer(x, cache, self.table, self.lengths)
        return self.head(x)

    def step(self):
        """Decodes one token for some of the requests. A request that is full starts again."""
        batch = self.random.choice(BATCH_SIZES)
        graph, logits = self.graphs[batch]
        graph.replay()
        self.tokens[:batch] = logits.argmax(1)
        self.lengths[:batch] = self.lengths[:batch] % (PAGE.value * PAGES.value) + 1
        return self.tokens[:batch].tolist()

    def ask_reader(self):
        self.reader.send(True)
        return self.reader.recv()

    def stop(self):
        self.reader.send(False)
        self.process.join()
