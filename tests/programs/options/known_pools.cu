// A pool is known by the names of the functions that ask for its memory. These stand in for them.
// expect: whole_pools=1
// variant rmm: note="RMM's pool stayed whole"
// variant rmm_async: note="RMM's pool stayed whole"
// variant ggml: note="ggml's pools stayed whole"
// variant rmm_without_pool: whole_pools=0
// variant declared: whole_pools=0 canary_only=2
#include "kernels.h"

#include <gpuguard.h>

#define EXPORTED __attribute__((visibility("default"), noinline))

namespace rmm::mr
{

struct cuda_memory_resource {
    EXPORTED static void allocate(int **memory)
    {
        cudaMemPool_t pool;
        CHECK(cudaSetDevice(0));
        CHECK(cuDeviceGetDefaultMemPool(&pool, 0));
        CHECK(variant("rmm_async") ? cudaMallocFromPoolAsync((void **)memory, MiB, pool, nullptr)
                                   : cudaMalloc(memory, MiB));
    }
};

struct pool_memory_resource {
    EXPORTED static void expand(int **memory)
    {
        cuda_memory_resource::allocate(memory);
        EXPECT(*memory != nullptr);
    }
};

} // namespace rmm::mr

EXPORTED void ggml_backend_alloc_buffer(int **memory)
{
    CHECK(cudaMalloc(memory, MiB));
}

static void run(bool)
{
    int *first, *second;
    void (*allocate)(int **) = variant("ggml") ? ggml_backend_alloc_buffer
                               : variant("rmm_without_pool")
                                   ? rmm::mr::cuda_memory_resource::allocate
                                   : rmm::mr::pool_memory_resource::expand;
    allocate(&first);
    allocate(&second);
    if (variant("declared")) {
        gpuguard_declare(first, 400, 112, nullptr);
        gpuguard_declare(second, 400, 112, nullptr);
    }
    LAUNCH(poke, 1, 1, 0, first, 99);
    EXPECT(fetch(first + 99) == 1);
}
