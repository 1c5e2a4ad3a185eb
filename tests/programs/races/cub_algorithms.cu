// CUB's scans and sorts pass values between blocks and through shared memory, with no race.
// expect: on=gpu modes=thorough options=--checks=races
// variant races:
// variant all: options=--checks=all
#include "program.h"

#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

__global__ void count_down(int *values, int count)
{
    if (thread_index() < count)
        values[thread_index()] = count - 1 - thread_index();
}

template <typename Algorithm> static void with_scratch(Algorithm algorithm)
{
    void *scratch = nullptr;
    size_t size = 0;
    CHECK(algorithm(scratch, size));
    CHECK(cudaMalloc(&scratch, size));
    CHECK(algorithm(scratch, size));
    CHECK(cudaFree(scratch));
}

static void run(bool)
{
    for (int count : {1001, 60001}) {
        int *in, *out;
        CHECK(cudaMalloc(&in, count * sizeof(int)));
        CHECK(cudaMalloc(&out, count * sizeof(int)));
        LAUNCH(count_down, count / 256 + 1, 256, 0, in, count);
        with_scratch([&](void *scratch, size_t &size) {
            return cub::DeviceScan::InclusiveSum(scratch, size, in, out, count);
        });
        EXPECT(fetch(out + count - 1) == count * (count - 1L) / 2);
        with_scratch([&](void *scratch, size_t &size) {
            return cub::DeviceRadixSort::SortKeys(scratch, size, in, out, count);
        });
        EXPECT(fetch(out + 1000) == 1000);
        if (variant("all"))
            continue; /* CUDA 13.0's merge reads its partitions before it waits for their kernel */
        with_scratch([&](void *scratch, size_t &size) {
            return cub::DeviceMergeSort::SortKeys(scratch, size, in, count, cuda::std::less<>());
        });
        EXPECT(fetch(in + 1000) == 1000);
    }
}
