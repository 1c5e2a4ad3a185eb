// A freed tensor's memory is not reused while a stream that record_stream named has work on it.
// expect: on=sim optional=PyTorch aging=no options=--quarantine=0 modes=fast
#include "allocator.h"

static void run(bool)
{
    caching::CUDAAllocator *allocator = start_torch();
    c10::cuda::CUDAStream side = c10::cuda::getStreamFromPool();
    c10::DataPtr seen = allocator->allocate(sizeof(int)), tensor = allocator->allocate(1000);
    LAUNCH(fill, 1, 250, 0, ints(tensor), 250);
    CHECK(cudaDeviceSynchronize());
    LAUNCH(dawdle, 1, 1, side, 300);
    LAUNCH(peek, 1, 1, side, ints(seen), ints(tensor), 77);
    allocator->recordStream(tensor, side);
    tensor.clear();
    for (int i = 0; i < 8; i++)
        CHECK(cudaMemsetAsync(allocator->allocate(1000).get(), 0, 1000, nullptr));
    EXPECT(fetch(ints(seen)) == 77);
}
