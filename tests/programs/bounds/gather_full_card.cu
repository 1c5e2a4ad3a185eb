// One index of a gather is far out of range, on a card with little memory left.
// expect: kind=out-of-bounds access=read kernel=gather size=4000 offset=200000000 argument=1
// expect: error=700 alone=yes sim.origin=index:2:17:50000000
#include "program.h"

__global__ void gather(float *out, const float *table, const int *indices)
{
    out[threadIdx.x] = table[indices[threadIdx.x]]; // @site
}

static void run(bool bug)
{
    size_t available, total;
    float *ballast, *out, *table;
    int *indices, host[32] = {};
    host[17] = bug ? 50000000 : 999;
    CHECK(cudaMemGetInfo(&available, &total));
    CHECK(cudaMalloc(&ballast, available - 256 * MiB));
    CHECK(cudaMalloc(&out, 32 * sizeof(float)));
    CHECK(cudaMalloc(&table, 1000 * sizeof(float))); // @alloc
    CHECK(cudaMalloc(&indices, sizeof host));
    CHECK(cudaMemset(table, 0, 1000 * sizeof(float)));
    CHECK(cudaMemcpy(indices, host, sizeof host, cudaMemcpyHostToDevice));
    LAUNCH(gather, 1, 32, 0, out, table, indices); // @launch
    EXPECT(fetch(out + 17) == 0);
}
