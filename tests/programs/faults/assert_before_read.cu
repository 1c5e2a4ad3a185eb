// An assertion guards an index. After its dump, the driver can let the kernel make the bad read.
// expect: on=gpu kind=device-assert access=null kernel=look_up error=710
// expect: text="gpuguard: device-assert in kernel"
// variant launch:
// variant event: error_at=any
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
    cudaEvent_t event;
    CHECK(cudaEventCreate(&event));
    LAUNCH(look_up, 1, 64, 0, out, table, 1000, bug ? 1040 : 999); // @launch
    /* In fast mode, a call that does not wait is then the first to meet the error. */
    for (int i = 0; variant("event") && i < (bug ? 6000 : 3); i++) {
        usleep(10000);
        CHECK(cudaEventRecord(event, 0));
    }
    EXPECT(fetch(out) == 0);
}
