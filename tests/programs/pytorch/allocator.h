/* What the programs on PyTorch's real allocator share. They link its libc10_cuda.so alone. */
#pragma once

#include "../graphs/graph.h"

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>

/* The simulated device's instrumentation calls these around a global's constructor. */
extern "C" __attribute__((weak)) void __asan_before_dynamic_init(const void *) {}
extern "C" __attribute__((weak)) void __asan_after_dynamic_init() {}

namespace c10::cuda::_internal
{
void setHasPrimaryContext(bool (*answer)(DeviceIndex)); /* libtorch_cuda.so would call it */
}

namespace caching = c10::cuda::CUDACachingAllocator;

inline caching::CUDAAllocator *start_torch()
{
    c10::cuda::_internal::setHasPrimaryContext([](c10::DeviceIndex) { return true; });
    caching::init(c10::cuda::device_count());
    return caching::get();
}

inline int *ints(const c10::DataPtr &tensor)
{
    return (int *)tensor.get();
}

/* Allocations go to the pool while this lives. */
struct in_pool {
    c10::cuda::MempoolId_t pool;

    explicit in_pool(c10::cuda::MempoolId_t id) : pool(id)
    {
        caching::beginAllocateToPool(0, pool, [](cudaStream_t) { return true; });
    }

    ~in_pool()
    {
        caching::endAllocateToPool(0, pool);
    }
};

inline cudaStream_t use_side_stream()
{
    c10::cuda::CUDAStream stream = c10::cuda::getStreamFromPool();
    c10::cuda::setCurrentCUDAStream(stream);
    return stream;
}
