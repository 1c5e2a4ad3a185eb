// A kernel in a non-blocking stream reads what a blocking call has just written. That is correct
// with SYNC_MEMOPS. After an upload it is a race, which cuFFT wins in a plain run. The twin waits.
// expect: aging=no
// variant upload:
// variant sync_memops:
#include "kernels.h"

static void run(bool bug)
{
    int *value, *result, seven = 7, on = 1;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&value, sizeof(int)));
    CHECK(cudaMalloc(&result, sizeof(int)));
    CHECK(cudaMemset(value, 0, sizeof(int)));
    LAUNCH(peek, 1, 1, 0, result, value, 0);
    CHECK(cudaDeviceSynchronize());
    if (variant("sync_memops"))
        CHECK(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, (CUdeviceptr)value));
    LAUNCH(dawdle, 1, 1, 0, 100);
    if (variant("upload"))
        CHECK(cudaMemcpy(value, &seven, sizeof seven, cudaMemcpyHostToDevice));
    else
        CHECK(cuMemsetD32((CUdeviceptr)value, seven, 1));
    if (!bug)
        CHECK(cudaStreamSynchronize(0));
    LAUNCH(peek, 1, 1, stream, result, value, 0);
    EXPECT(fetch(result) == seven);
}
