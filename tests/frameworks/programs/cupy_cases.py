"""A bug in a CuPy RawKernel, and correct CuPy jobs. The tests look for the lines with comments."""

import cupy

kernels = cupy.RawModule(
    code="""extern "C" {
__global__ void fill(int *out) { out[threadIdx.x] = 1; }
__global__ void slow_copy(const int *in, int *out) {
    for (long long start = clock64(); clock64() - start < 20000000;) {}
    out[threadIdx.x] = in[threadIdx.x];
}}"""
)


def raw_kernel(bug):
    counter = cupy.zeros(1, dtype=cupy.int32)  # made
    kernels.get_function("fill")((1,), (1 + bug,), (counter,))  # launched
    return counter.get().tolist()


def array_outlives_stream():
    copy = cupy.zeros(33, dtype=cupy.int32)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        source = cupy.arange(33, dtype=cupy.int32)
        kernels.get_function("slow_copy")((1,), (33,), (source, copy))
    del source
    cupy.cuda.Device().synchronize()
    return copy.get().tolist()


def stream_capture():
    x = cupy.arange(33, dtype=cupy.int32)
    result = x * 2 + x
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        result = x * 2 + x  # frees a temporary, and the array from before the capture
        graph = stream.end_capture()
        graph.launch(stream)
        graph.launch(stream)
        stream.synchronize()
    return result.get().tolist()


def out_of_memory():
    try:
        cupy.empty(2 * cupy.cuda.Device().mem_info[1], dtype=cupy.uint8)
    except cupy.cuda.memory.OutOfMemoryError:
        return cupy.arange(33, dtype=cupy.int32).get().tolist()
    raise AssertionError("no OutOfMemoryError")


def pool_limit():
    pool = cupy.get_default_memory_pool()
    pool.set_limit(size=1 << 30)
    kept = []
    try:
        while len(kept) < 5:
            kept.append(cupy.empty(300 << 20, dtype=cupy.uint8))
    except cupy.cuda.memory.OutOfMemoryError:
        pass
    pool.set_limit(size=0)
    return len(kept)


def graph_for_each_size():
    """Together the graphs' temporaries would be larger than the card."""
    graphs, total = [], 0.0
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.ones(1 << 28, cupy.float32)
        out = x * 2 + x
        for step in range(cupy.cuda.Device().mem_info[1] // x.nbytes + 10):
            size = x.size - 1024 * step
            stream.begin_capture()
            cupy.add(x[:size] * step, x[:size], out=out[:size])
            graphs.append(stream.end_capture())
        for graph in graphs:
            graph.launch(stream)
            total += float(out[0])
    return total
