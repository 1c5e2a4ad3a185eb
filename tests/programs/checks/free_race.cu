// A buffer is freed on one stream, with no order after another stream's use of it.
// expect: modes=thorough,copied options=--checks=streams kind=stream-race size=4096 offset=40
// expect: text="a free in stream \d+ of a 4,096-byte buffer" hint=wait
// variant kernel: other=poke
// variant copy:
#include "kernels.h"

static void run(bool bug)
{
    int *values, *other;
    cudaEvent_t used;
    cudaStream_t owner = new_stream(), borrower = new_stream();
    CHECK(cudaEventCreate(&used));
    CHECK(cudaMalloc(&other, sizeof *other));
    CHECK(cudaMallocAsync(&values, 4096, owner)); // @alloc
    CHECK(cudaMemsetAsync(values, 0, 4096, owner));
    CHECK(cudaStreamSynchronize(owner));
    if (variant("copy"))
        CHECK(cudaMemcpyAsync(other, values + 10, 4, cudaMemcpyDeviceToDevice, borrower));
    else
        LAUNCH(poke, 1, 1, borrower, values, 10); // @other
    CHECK(cudaEventRecord(used, borrower));
    if (!bug)
        CHECK(cudaStreamWaitEvent(owner, used));
    LAUNCH(dawdle, 1, 1, owner, 50);
    CHECK(cudaFreeAsync(values, owner)); // @call
    CHECK(cudaDeviceSynchronize());
}
