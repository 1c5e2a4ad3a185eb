// Kernels that leave a checked copy no room. In each, one thread reads just beyond a buffer. Many
// other loads reach a second buffer from the first one's pointer, and so take the slow path, in
// divergent warps, with loads in flight and with every register and predicate live.
// expect: kind=out-of-bounds access=read size=4000 offset=4000 block=0,0,0 thread=137,0,0
// expect: on=gpu modes=sync,fast
// variant registers: kernel=most_registers
// variant threads: kernel=most_threads
// variant cooperative: kernel=whole_grid
// variant cluster: kernel=in_cluster
// variant setmaxnreg: kernel=uneven_registers
// variant shared: kernel=much_shared
#include "copied.h"

#include <cooperative_groups.h>

constexpr int COUNT = 1000, GUILTY = 137, PREDICATES = 8;

struct job {
    unsigned *result;
    const unsigned *values;
    long gap; /* from there to the second buffer */
    int last, rounds;
};

/* Keeps HELD values in registers. The host runs it too, for the right result. */
template <int HELD> __host__ __device__ __forceinline__ unsigned churn(const job &work, int thread)
{
    unsigned held[HELD], sum = 0;
    bool flags[PREDICATES];
    const unsigned *either = work.values + (thread % 3 == 1 ? work.gap : 0);
#pragma unroll
    for (int i = 0; i < HELD; i++)
        held[i] = either[i % 2 ? COUNT - 1 - i / 2 : i / 2] * (thread + 1);
#pragma unroll
    for (int i = 0; i < PREDICATES; i++)
        flags[i] = thread >> i & 1;
#pragma unroll 1
    for (int round = 0; round < work.rounds; round++) {
        int index = thread == GUILTY && round == 1 ? work.last : (thread + round) % COUNT;
        unsigned loaded = either[round];
        if (thread % 4 != 3)
            loaded += either[index]; // @site
#pragma unroll
        for (int i = 0; i < HELD; i++)
            held[i] = held[i] * 3 + (flags[i % PREDICATES] ? loaded : held[(i + 1) % HELD]);
#pragma unroll
        for (int i = 0; i < PREDICATES; i++)
            flags[i] = flags[i] != (held[i % HELD] > 0x80000000u + i);
    }
#pragma unroll
    for (int i = 0; i < HELD; i++)
        sum = sum * 31 + held[i];
    return sum;
}

__global__ void __launch_bounds__(256, 1) most_registers(job work)
{
    work.result[thread_index()] = churn<260>(work, thread_index());
}

__global__ void __launch_bounds__(1024, 1) most_threads(job work)
{
    work.result[thread_index()] = churn<64>(work, thread_index());
}

/* At 32 registers, one more would let fewer blocks fit. */
__global__ void __maxnreg__(32) whole_grid(job work)
{
    unsigned sum = churn<24>(work, thread_index());
    work.result[thread_index() ^ 256] = sum;
    cooperative_groups::this_grid().sync();
    sum = work.result[thread_index() ^ 256];
    cooperative_groups::this_grid().sync();
    work.result[thread_index()] = sum;
}

/* Each block stores its neighbour's results, which it reads through a generic address. */
__global__ void in_cluster(job work)
{
#if __CUDA_ARCH__ >= 900
    __shared__ unsigned sums[256];
    auto cluster = cooperative_groups::this_cluster();
    sums[threadIdx.x] = churn<8>(work, thread_index());
    cluster.sync();
    unsigned *theirs = cluster.map_shared_rank(sums, cluster.block_rank() ^ 1);
    work.result[thread_index() ^ 256] = theirs[threadIdx.x];
    cluster.sync();
#endif
}

__global__ void __launch_bounds__(384, 1) uneven_registers(job work)
{
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    if (threadIdx.x < 128) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
        work.result[thread_index()] = churn<8>(work, thread_index());
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
        work.result[thread_index()] = churn<224>(work, thread_index());
    }
#endif
}

__global__ void much_shared(job work, int words)
{
    extern __shared__ unsigned sums[];
    sums[words - 1 - threadIdx.x] = churn<8>(work, thread_index());
    __syncthreads();
    work.result[thread_index() ^ 1] = sums[words - 1 - (threadIdx.x ^ 1)];
}

static int registers_of(void *kernel)
{
    cudaFuncAttributes attributes;
    CHECK(cudaFuncGetAttributes(&attributes, kernel));
    return attributes.numRegs;
}

/* Each launch needs more than the attribute allowed in the one before. Only the last has the bug.
 */
static void launch_with_more_and_more(job work)
{
    int most = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin), last = work.last;
    for (int bytes : {1024, 50 * 1024, most}) {
        work.last = bytes == most ? last : 0;
        CHECK(
            cudaFuncSetAttribute(much_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
        much_shared<<<2, 256, bytes>>>(work, bytes / 4); // @launch:shared
        CHECK(cudaGetLastError());
    }
}

static void run(bool bug)
{
    int major = device_attribute(cudaDevAttrComputeCapabilityMajor), blocks = 2, threads = 256;
    unsigned (*reference)(const job &, int) = churn<8>;
    void *kernel = nullptr;
    cudaLaunchAttribute attribute = {};
    if (variant("registers")) {
        kernel = KERNEL(most_registers), reference = churn<260>;
        EXPECT(registers_of(kernel) == 255);
    } else if (variant("threads")) {
        kernel = KERNEL(most_threads), reference = churn<64>, threads = 1024;
        EXPECT(registers_of(kernel) == 64);
    } else if (variant("cooperative")) {
        kernel = KERNEL(whole_grid), reference = churn<24>;
        CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, 0));
        blocks = blocks * device_attribute(cudaDevAttrMultiProcessorCount) & ~1;
        attribute.id = cudaLaunchAttributeCooperative;
        attribute.val.cooperative = 1;
    } else if (variant("cluster")) {
        require(major >= 9, "clusters");
        kernel = KERNEL(in_cluster), blocks = 8;
        attribute.id = cudaLaunchAttributeClusterDimension;
        attribute.val.clusterDim = {2, 1, 1};
    } else if (variant("setmaxnreg")) {
        require(major == 9, "sm_90a");
        kernel = KERNEL(uneven_registers), reference = churn<224>, threads = 384;
        EXPECT(registers_of(kernel) == 168);
    }

    numbers first = count_from(1, COUNT), second = count_from(5000, COUNT);
    numbers expected(blocks * threads);
    unsigned *values = upload(first); // @alloc
    job work = {upload(expected), values, upload(second) - values, COUNT - !bug, 3};
    void *arguments[] = {&work};
    cudaLaunchConfig_t config = {dim3(blocks), dim3(threads), 0, 0, &attribute, attribute.id != 0};
    if (kernel)
        CHECK(cudaLaunchKernelExC(&config, kernel, arguments)); // @launch
    else
        launch_with_more_and_more(work);

    first.push_back(0);
    first.insert(first.end(), second.begin(), second.end());
    job on_host = {nullptr, first.data(), COUNT + 1, work.last, work.rounds};
    for (int i = 0; i < blocks * threads; i++)
        expected[i] = (threads == 384 && i % threads < 128 ? churn<8> : reference)(on_host, i);
    EXPECT(holds(work.result, expected));
}
