// A new tensor is first written in a stream other than its own, which is busy.
// expect: on=sim optional=PyTorch modes=thorough options=--checks=all
#include "allocator.h"

static void run(bool)
{
    caching::CUDAAllocator *allocator = start_torch();
    c10::cuda::CUDAStream side = c10::cuda::getStreamFromPool();
    c10::DataPtr large = allocator->allocate(256 * MiB);
    LAUNCH(fill, 1, 1, side, ints(large), 1);
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemsetAsync(large.get(), 0, 256 * MiB, nullptr));
    c10::DataPtr tensor = allocator->allocate(1000);
    LAUNCH(fill, 1, 250, side, ints(tensor), 250);
    EXPECT(fetch(ints(tensor) + 77) == 77);
}
