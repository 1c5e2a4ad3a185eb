// A warp scans a table in shared memory that only some of its lanes have filled. The twin keeps a
// sum that ends before the unwritten slots.
// expect: on=gpu options=--checks=init kind=uninitialized access=read kernel=scan
// variant barrier:
// variant one_warp: kernel=scan_alone
// variant graph: node=1
#include "graphs/graph.h"

enum { FILLED = 4 };

__device__ void keep_sum(int *out, const volatile int *table, int last)
{
    int sum = table[threadIdx.x]; // @site
    for (int step = 1; step < 32; step *= 2) {
        int lower = __shfl_up_sync(~0U, sum, step);
        sum += (int)threadIdx.x >= step ? lower : 0;
    }
    if ((int)threadIdx.x == last)
        atomicAdd(out, sum);
}

__global__ void scan(int *out, int last)
{
    __shared__ volatile int table[32];
    if (threadIdx.x % 32 == 0)
        table[threadIdx.x / 32] = 1;
    __syncthreads();
    if (threadIdx.x < 32)
        keep_sum(out, table, last);
}

__global__ void scan_alone(int *out, int last)
{
    __shared__ volatile int table[32];
    if (threadIdx.x < FILLED)
        table[threadIdx.x] = 1;
    __syncwarp();
    keep_sum(out, table, last);
}

static void run(bool bug)
{
    int *out, last = bug ? FILLED : FILLED - 1;
    CHECK(cudaMalloc(&out, sizeof *out));
    CHECK(cudaMemset(out, 0, sizeof *out));
    cudaStream_t stream = new_stream();
    CHECK(cudaDeviceSynchronize());
    if (variant("graph"))
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    if (variant("one_warp"))
        LAUNCH(scan_alone, 5000, 32, stream, out, last); // @launch:one_warp
    else if (variant("graph"))
        LAUNCH(scan, 5000, 32 * FILLED, stream, out, last); // @capture:graph
    else
        LAUNCH(scan, 5000, 32 * FILLED, stream, out, last); // @launch
    if (variant("graph"))
        CHECK(cudaGraphLaunch(instantiate(end_capture(stream)), stream)); // @launch:graph
    CHECK(cudaStreamSynchronize(stream));
    EXPECT(fetch(out) == 5000 * FILLED || bug);
}
