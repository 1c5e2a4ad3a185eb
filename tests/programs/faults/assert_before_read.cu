// An assertion guards an index. After its dump, the driver can let the kernel make the bad read.
// expect: on=gpu kind=device-assert access=null kernel=look_up error=710
// expect: text="gpuguard: device-assert in kernel"
#include "program.h"

__global__ void look_up(float *out, const float *table, int rows, int row)
{
    assert(row < rows);
    out[threadIdx.x] = table[row * 64 + threadIdx.x];
}

static void run(bool bug)
{
    float *out, *table;
    CHECK(cudaMalloc(&out, 64 * sizeof *out));
    CHECK(cudaMalloc(&table, 1000 * 64 * sizeof *table));
    CHECK(cudaMemset(table, 0, 1000 * 64 * sizeof *table));
    LAUNCH(look_up, 1, 64, 0, out, table, 1000, bug ? 1040 : 999); // @launch
    EXPECT(fetch(out) == 0);
}
