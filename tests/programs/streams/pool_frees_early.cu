// As FSDP2 does, a framework frees an array while another stream still reads it, and makes the
// freeing stream wait only before its next allocation. Its own pool would allow that.
// expect: on=sim modes=fast
// variant kernel:
// variant hidden_pointer:
// variant copy:
// variant taken_by_a_third_stream: options=--quarantine=0
// variant trimmed:
#include "kernels.h"

/* gpuguard splits the pools of a process that has this symbol of Julia's. */
extern "C" {
__attribute__((visibility("default"))) int jl_options;
}

__global__ void peek_through(int *result, int *const *table)
{
    *result = (*table)[7];
}

static void run(bool)
{
    int *values, *result, **table, *other;
    cudaStream_t owner = new_stream(), reader = new_stream(), third = new_stream();
    CHECK(cudaMalloc(&result, sizeof *result));
    CHECK(cudaMalloc(&table, sizeof *table));
    CHECK(cudaMallocAsync(&values, 4096, owner));
    LAUNCH(fill, 1, 32, owner, values, 32);
    CHECK(cudaMemcpy(table, &values, sizeof values, cudaMemcpyHostToDevice));
    CHECK(cudaDeviceSynchronize());

    LAUNCH(dawdle, 1, 1, reader, 300);
    if (variant("copy"))
        CHECK(cudaMemcpyAsync(result, values + 7, 4, cudaMemcpyDeviceToDevice, reader));
    else if (variant("hidden_pointer"))
        LAUNCH(peek_through, 1, 1, reader, result, table);
    else
        LAUNCH(peek, 1, 1, reader, result, values, 7);
    if (getenv("JULIA_CUDA_MEMORY_POOL")) /* else the array goes back to the framework's pool */
        CHECK(cudaFreeAsync(values, owner));
    CHECK(cudaStreamSynchronize(owner));

    if (variant("taken_by_a_third_stream")) {
        CHECK(cudaMallocAsync(&other, 4096, third));
        CHECK(cudaMemsetAsync(other, 0, 4096, third));
    }
    CUmemoryPool pool;
    CHECK(cuDeviceGetDefaultMemPool(&pool, 0));
    if (variant("trimmed"))
        CHECK(cuMemPoolTrimTo(pool, 0));
    EXPECT(fetch(result) == 7);
}
