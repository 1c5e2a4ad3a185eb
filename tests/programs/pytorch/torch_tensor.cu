// A tensor of PyTorch's default pool is a guarded buffer of its own, and the pool's books are kept.
// expect: on=sim optional=PyTorch aging=no kind=out-of-bounds access=write kernel=poke size=1000
// expect: offset=1000 argument=0
// variant canary:
// variant page: size=1024 offset=1024 error=700
// variant raw:
// variant new_thread:
// variant after_out_of_memory:
// variant freed: kind=use-after-free offset=996 error=700
#include "allocator.h"

#include <gpuguard.h>
#include <thread>

static bool is_refused(size_t size)
{
    try {
        caching::get()->allocate(size);
        return false;
    } catch (const c10::OutOfMemoryError &) {
        return true;
    }
}

static void run_out_of_memory(caching::CUDAAllocator *allocator)
{
    size_t available, total;
    CHECK(cudaMemGetInfo(&available, &total));
    EXPECT(is_refused(2 * total) && allocator->getDeviceStats(0).allocated_bytes[0].peak == 0);

    // The exception must not leave this thread's next request taken for the pool's.
    int *plain;
    CHECK(cudaMalloc(&plain, 4));
    LAUNCH(fill, 1, 1, 0, plain, 1);
    EXPECT(fetch(plain) == 0);

    // The pool has a block to spare, but the card has no memory for it.
    c10::DataPtr small = allocator->allocate(2 * MiB);
    std::vector<void *> rest;
    for (size_t size = total; size >= MiB; size /= 2) {
        for (void *more; cudaMalloc(&more, size) == cudaSuccess;)
            rest.push_back(more);
    }
    cudaGetLastError();
    EXPECT(is_refused(8 * MiB) == (bool)gpuguard_present());
    for (void *each : rest)
        CHECK(cudaFree(each));
    small.clear();
    EXPECT(allocator->getDeviceStats(0).allocated_bytes[0].current == 0);
}

static void run(bool bug)
{
    caching::CUDAAllocator *allocator = start_torch();
    if (variant("after_out_of_memory"))
        run_out_of_memory(allocator);
    size_t size = variant("page") ? 1024 : 1000;
    c10::DataPtr neighbour = allocator->allocate(size), tensor;
    auto make = [&] {
        if (variant("raw")) {
            void *raw = allocator->raw_alloc(size); // @alloc:raw
            tensor = {raw, raw, allocator->raw_deleter(), neighbour.device()};
        } else {
            tensor = allocator->allocate(size); // @alloc
        }
    };
    if (variant("new_thread"))
        std::thread(make).join();
    else
        make();
    int *values = ints(tensor), ipc_capable = 0;
    EXPECT(tensor.get_deleter() == allocator->raw_deleter());
    EXPECT(allocator->getDeviceStats(0).requested_bytes[0].current == 2 * (long)size);
    CHECK(cuPointerGetAttribute(&ipc_capable, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                (CUdeviceptr)values));
    EXPECT(ipc_capable);
    if (bug && variant("freed"))
        tensor.clear();
    LAUNCH(poke, 1, 1, 0, values, size / 4 - (!bug || variant("freed"))); // @launch
    EXPECT(fetch(values + 249) == (size == 1000) || bug);
    tensor.clear();
    neighbour.clear();
    caching::emptyCache();
    EXPECT(allocator->getDeviceStats(0).reserved_bytes[0].current == 0);
}
