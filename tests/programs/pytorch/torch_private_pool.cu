// A tensor in a private pool has a red zone, also for a graph that uses it.
// expect: on=sim optional=PyTorch aging=no kind=out-of-bounds access=write kernel=poke size=1024
// expect: offset=1024 argument=0 guarded=0 canary_only=2 note="private pools have only canaries"
// variant launched:
// variant graph: node=1
#include "allocator.h"

static void run(bool bug)
{
    caching::CUDAAllocator *allocator = start_torch();
    cudaStream_t stream = use_side_stream();
    c10::DataPtr tensor, neighbour;
    {
        in_pool pool({0, 1});
        tensor = allocator->allocate(1024); // @alloc
        neighbour = allocator->allocate(1024);
    }
    LAUNCH(fill, 1, 256, stream, ints(neighbour), 256);
    if (variant("graph")) {
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        LAUNCH(poke, 1, 1, stream, ints(tensor), 255 + bug);              // @capture:graph
        CHECK(cudaGraphLaunch(instantiate(end_capture(stream)), stream)); // @launch:graph
    } else {
        LAUNCH(poke, 1, 1, stream, ints(tensor), 255 + bug); // @launch
    }
    EXPECT(fetch(ints(neighbour)) == 0);

    // A pool's allocator may copy a segment, whole or in pieces, to put it away.
    size_t size;
    char *segment = (char *)allocator->getBaseAllocation(tensor.get(), &size);
    CHECK(cudaMemcpy(std::vector<char>(size).data(), segment, size, cudaMemcpyDeviceToHost));
    std::vector<char> piece(3 * MiB / 4);
    for (size_t at = 0; at < size; at += piece.size())
        CHECK(cudaMemcpy(piece.data(), segment + at, std::min(piece.size(), size - at),
                         cudaMemcpyDeviceToHost));
}
