// Races in shared memory that no value shows.
// expect: on=gpu modes=thorough options=--checks=races kind=data-race hint=barrier access=read
// expect: text="no barrier between"
// variant zeros: kernel=sum_zeros
// variant one_reader: kernel=add_up other=add_up
// variant lanes: kernel=rotate other=rotate hint=lanes
// variant halves: kernel=swap_halves other=swap_halves
// variant cleared: kernel=scatter access=write
// variant counted: kernel=count
// variant last_block: kernel=sum_zeros
#include "program.h"

enum { THREADS = 256 };

__global__ void sum_zeros(int *out, const int *zeros, int first_guilty)
{
    __shared__ int sums[THREADS];
    int t = threadIdx.x;
    sums[t] = zeros[t];
    if (blockIdx.x < first_guilty)
        __syncthreads();
    for (int step = THREADS / 2; step; step /= 2) {
        if (t < step)
            sums[t] += sums[t + step];
        __syncthreads();
    }
    if (t == 0)
        atomicAdd(out, sums[0]);
}

__global__ void add_up(int *out, const int *zeros, int count, bool bug)
{
    __shared__ int parts[THREADS];
    parts[threadIdx.x] = zeros[threadIdx.x]; // @other:one_reader
    if (!bug)
        __syncthreads();
    int total = 0;
    for (int i = 0; threadIdx.x == 0 && i < count; i++)
        total += parts[i]; // @site:one_reader
    atomicAdd(out, total);
}

__global__ void rotate(int *out, const int *zeros, bool bug)
{
    __shared__ int lanes[32];
    lanes[threadIdx.x] = zeros[threadIdx.x]; // @other:lanes
    if (!bug)
        __syncwarp();
    out[threadIdx.x] = lanes[(threadIdx.x + 1) % 32]; // @site:lanes
}

/* Neighbours share a word, which is no race. */
__global__ void swap_halves(int *out, const int *zeros, int other, bool bug)
{
    __shared__ short halves[THREADS];
    halves[threadIdx.x] = zeros[threadIdx.x];            // @other:halves
    atomicAdd(out, halves[threadIdx.x ^ (bug * other)]); // @site:halves
}

__global__ void scatter(int *out, const int *zeros, bool bug)
{
    __shared__ int marks[THREADS];
    ((volatile int *)marks)[threadIdx.x] = zeros[threadIdx.x];
    if (!bug)
        __syncthreads();
    marks[(threadIdx.x + 64) % THREADS] = threadIdx.x + 1;
    __syncthreads();
    atomicAdd(out, marks[64] - 1);
}

__global__ void count(int *out, const int *zeros, bool bug)
{
    __shared__ int bins[THREADS];
    bins[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&bins[threadIdx.x / 2], zeros[threadIdx.x]);
    if (!bug)
        __syncthreads();
    atomicAdd(out, bins[threadIdx.x]); // @site:counted
}

static void run(bool bug)
{
    int *out, *zeros, blocks = variant("last_block") ? 100000 : 1;
    CHECK(cudaMalloc(&out, 32 * sizeof *out));
    CHECK(cudaMalloc(&zeros, THREADS * sizeof *zeros));
    CHECK(cudaMemset(out, 0, sizeof *out));
    CHECK(cudaMemset(zeros, 0, THREADS * sizeof *zeros));
    if (variant("one_reader"))
        LAUNCH(add_up, 1, THREADS, 0, out, zeros, THREADS, bug);
    else if (variant("lanes"))
        LAUNCH(rotate, 1, 32, 0, out, zeros, bug);
    else if (variant("halves"))
        LAUNCH(swap_halves, 1, THREADS, 0, out, zeros, 64, bug);
    else if (variant("cleared"))
        LAUNCH(scatter, 1, THREADS, 0, out, zeros, bug);
    else if (variant("counted"))
        LAUNCH(count, 1, THREADS, 0, out, zeros, bug);
    else
        LAUNCH(sum_zeros, blocks, THREADS, 0, out, zeros, blocks - bug);
    EXPECT(fetch(out) == 0 || bug);
}
