// Late in a job, a kernel loads a stale pointer from a table. By default the buffer is still mapped
// then, and the summary names the option that finds this.
// expect: kind=use-after-free access=write kernel=poke_through size=4096 offset=40
// expect: origin=pointer:0:0
// variant prompt: options=--unmap=prompt error=700 note="^(?!.*still mapped)"
// variant per_access: modes=thorough
#include "kernels.h"

__global__ void poke_through(int *const *table)
{
    (*table)[10] = 1; // @site
}

static void run(bool bug)
{
    int *stale, *fresh, **table;
    cudaStream_t stream = new_stream();
    for (int i = 0; i < 1100; i++) {
        CHECK(cudaMallocAsync(&fresh, 512, stream));
        CHECK(cudaFreeAsync(fresh, stream));
    }
    CHECK(cudaMalloc(&table, sizeof *table));
    CHECK(cudaMallocAsync(&stale, 4096, stream)); // @alloc
    CHECK(cudaMallocAsync(&fresh, 4096, stream));
    LAUNCH(fill, 1, 32, stream, stale, 32);
    CHECK(cudaMemcpyAsync(table, bug ? &stale : &fresh, 8, cudaMemcpyHostToDevice, stream));
    CHECK(cudaStreamSynchronize(stream));
    for (int *filler, i = 0; i < 20; i++) {
        CHECK(cudaMallocAsync(&filler, 512, stream));
        CHECK(cudaFreeAsync(filler, stream));
    }
    CHECK(cudaFreeAsync(stale, stream));       // @free
    LAUNCH(poke_through, 1, 1, stream, table); // @launch
    CHECK(cudaStreamSynchronize(stream));
}
