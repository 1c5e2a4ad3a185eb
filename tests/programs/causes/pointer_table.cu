// The buffer that is overrun is reached only through a table, so a rerun has to follow that.
// expect: kind=out-of-bounds access=write kernel=clear_each size=1000 offset=1000
// expect: rerun=yes thread=2,0,0 origin=pointer:0:2
#include "program.h"

__global__ void clear_each(int *const *table, int length)
{
    table[threadIdx.x][length - 1] = 0; // @site
}

static void run(bool bug)
{
    int *host[3], **table;
    CHECK(cudaMalloc(&host[0], 1004));
    CHECK(cudaMalloc(&host[1], 1004));
    CHECK(cudaMalloc(&host[2], bug ? 1000 : 1004)); // @alloc
    CHECK(cudaMalloc(&table, sizeof host));
    CHECK(cudaMemcpy(table, host, sizeof host, cudaMemcpyHostToDevice));
    LAUNCH(clear_each, 1, 3, 0, table, 251); // @launch
    EXPECT(fetch(host[1] + 250) == 0);
}
