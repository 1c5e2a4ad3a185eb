"""The soak's CuPy steps. Each has a new stream."""

import cupy
from soak_turns import turn

cupy.cuda.Device().synchronize()


class Lane:
    def __init__(self, thread):
        pass

    def run(self, operation, chance):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            return operation(stream, chance).get()


def chain(x):
    return cupy.sin(x * x + x)


def elementwise(stream, chance):
    return chain(chain(cupy.asarray(chance.values(chance.size(1_000_000)))))


def graph(stream, chance):
    x = cupy.asarray(chance.values(chance.size(200_000)))
    chain(x)
    with turn("capture"):
        stream.begin_capture()
        result = chain(x)
        captured = stream.end_capture()
    for _ in range(chance.size(6)):
        captured.launch(stream)
    stream.synchronize()
    return result


def product(stream, chance):
    rows, inner, columns = (chance.size(500) for _ in range(3))
    return cupy.asarray(chance.values(rows, inner)) @ cupy.asarray(chance.values(inner, columns))


def other_stream(stream, chance):
    x = cupy.asarray(chance.values(chance.size(500_000)))
    result = cupy.empty_like(x)
    uploaded = stream.record()
    with cupy.cuda.Stream(non_blocking=True) as side:
        side.wait_event(uploaded)
        cupy.sin(chain(x), out=result)
        stream.wait_event(side.record())
    result += x
    stream.synchronize()  # CuPy gives a destroyed stream's blocks to the next with its handle
    return result


def sort(stream, chance):
    return cupy.sort(cupy.asarray(chance.values(chance.size(100_000))))


def transform(stream, chance):
    with turn("device wait"):
        return cupy.fft.rfft(cupy.asarray(chance.values(chance.size(300), chance.size(300))))


def free_blocks(stream, chance):
    cupy.get_default_memory_pool().free_all_blocks(stream)
    return elementwise(stream, chance)


OPERATIONS = [elementwise, graph, product, other_stream, sort, transform, free_blocks]
