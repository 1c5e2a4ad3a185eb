// A pool reports the memory in use, which frameworks show to their users.
#include "program.h"

static uint64_t statistic(cudaMemPool_t pool, cudaMemPoolAttr which)
{
    uint64_t value;
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemPoolGetAttribute(pool, which, &value));
    return value;
}

static void run(bool)
{
    cudaMemPool_t pool;
    void *first, *second;
    CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
    CHECK(cudaMallocAsync(&first, MiB, 0));
    CHECK(cudaMallocAsync(&second, 3 * MiB, 0));
    EXPECT(statistic(pool, cudaMemPoolAttrUsedMemCurrent) == 4 * MiB);
    EXPECT(statistic(pool, cudaMemPoolAttrReservedMemCurrent) >= 4 * MiB);
    CHECK(cudaFreeAsync(second, 0));
    EXPECT(statistic(pool, cudaMemPoolAttrUsedMemCurrent) == MiB);
    EXPECT(statistic(pool, cudaMemPoolAttrUsedMemHigh) == 4 * MiB);
}
