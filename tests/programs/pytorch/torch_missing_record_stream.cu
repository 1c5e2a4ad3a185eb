// A tensor that a side stream reads is freed with no record_stream, and PyTorch reuses its block.
// One twin waits for that stream only after the free, as FSDP2 does.
// expect: on=sim optional=PyTorch modes=thorough options=--checks=streams kind=stream-race
// expect: access=write kernel=fill size=1000 other=peek text="hands out again"
// variant recorded:
// variant late_wait:
#include "allocator.h"

static void run(bool bug)
{
    caching::CUDAAllocator *allocator = start_torch();
    c10::cuda::CUDAStream side = c10::cuda::getStreamFromPool();
    c10::DataPtr seen = allocator->allocate(sizeof(int));
    c10::DataPtr tensor = allocator->allocate(1000); // @alloc
    CHECK(cudaMemset(tensor.get(), 0, 1000));
    CHECK(cudaDeviceSynchronize());
    LAUNCH(peek, 1, 1, side, ints(seen), ints(tensor), 77); // @other
    cudaEvent_t read;
    CHECK(cudaEventCreate(&read));
    CHECK(cudaEventRecord(read, side));
    if (!bug && variant("recorded"))
        allocator->recordStream(tensor, side);
    tensor.clear();
    if (!bug && variant("late_wait"))
        CHECK(cudaStreamWaitEvent(nullptr, read));
    c10::DataPtr next = allocator->allocate(600);
    LAUNCH(fill, 1, 150, 0, ints(next), 150); // @launch
    CHECK(cudaDeviceSynchronize());
}
