"""The soak's PyTorch steps."""

import torch
from soak_turns import turn
from torch.nn import functional

torch.backends.cudnn.allow_tf32 = False
torch.zeros(1, device="cuda")


class Lane:
    def __init__(self, thread):
        self.streams = [torch.cuda.Stream(), torch.cuda.Stream()]
        self.captures = thread == 0  # all graphs share the default generator's state

    def run(self, operation, chance):
        self.streams.reverse()
        with torch.cuda.stream(self.streams[0]):
            return operation(self, chance).detach().cpu().numpy()


def upload(array):
    return torch.from_numpy(array).cuda()


def chain(x):
    return torch.cat([(x * 2 + 1).relu(), x.sin()]).softmax(0)


def elementwise(lane, chance):
    return chain(chain(upload(chance.values(chance.size(1_000_000)))))


def graph(lane, chance):
    x = upload(chance.values(chance.size(200_000)))
    result = chain(x)
    if lane.captures:
        captured = torch.cuda.CUDAGraph()
        with turn("capture"):
            captured.capture_begin(capture_error_mode="thread_local")
            result = chain(x)
            captured.capture_end()
        for _ in range(chance.size(6)):
            x.mul_(0.9)
            captured.replay()
    return result.cpu()


def linear_layer(lane, chance):
    rows, inner, columns = (chance.size(500) for _ in range(3))
    weights = upload(chance.values(inner, columns)).requires_grad_()
    (upload(chance.values(rows, inner)) @ weights).square().mean().backward()
    return weights.grad


def other_stream(lane, chance):
    home, side = lane.streams
    x = torch.from_numpy(chance.values(chance.size(500_000))).pin_memory().cuda(non_blocking=True)
    side.wait_stream(home)
    with torch.cuda.stream(side):
        result = chain(x)
    x.record_stream(side)
    del x
    scale = torch.full((chance.size(500_000),), 2.0, device="cuda")
    home.wait_stream(side)
    result.record_stream(home)
    return result * scale[0]


def convolution(lane, chance):
    channels = chance.size(16)
    images = chance.values(chance.size(4), channels, chance.size(40), chance.size(40))
    filters = chance.values(chance.size(16), channels, 3, 3)
    return functional.conv2d(upload(images), upload(filters), padding=1)


def sort_and_gather(lane, chance):
    count = chance.size(100_000)
    ordered = upload(chance.values(count)).sort().values
    return ordered[upload(chance.indices(chance.size(100_000), count))].abs().cumsum(0)


def transform(lane, chance):
    with turn("device wait"):
        return torch.fft.rfft(upload(chance.values(chance.size(300), chance.size(300))))


def attention(lane, chance):
    shape = (1, chance.size(4), chance.size(200), 32)
    return functional.scaled_dot_product_attention(*(upload(chance.values(*shape)) for _ in "qkv"))


def factorize(lane, chance):
    count = chance.size(100)
    x = upload(chance.values(count, count))
    return torch.linalg.cholesky(x @ x.T + count * torch.eye(count, device="cuda"))


def empty_cache(lane, chance):
    result = elementwise(lane, chance)
    with turn("device wait"):
        torch.cuda.empty_cache()
    return result


OPERATIONS = [elementwise, graph, linear_layer, other_stream, convolution, sort_and_gather]
OPERATIONS += [transform, attention, factorize, empty_cache]
# Its linear algebra is loaded at the first use, which two threads must not make at once.
torch.linalg.cholesky(torch.ones(1, 1, device="cuda"))
