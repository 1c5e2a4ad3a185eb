// 90% of the card is allocated three times in turn, and given back in each possible way.
// expect: alone=yes
// variant free:
// variant stream_free:
// variant reset:
#include "kernels.h"

static void run(bool)
{
    size_t available, total;
    CHECK(cudaMemGetInfo(&available, &total));
    for (int round = 0; round < 3; round++) {
        int *values;
        size_t count = total / 10 * 9 / sizeof(int) - round * MiB, size = count * sizeof(int);
        bool ordered = variant("stream_free");
        CHECK(ordered ? cudaMallocAsync(&values, size, 0) : cudaMalloc(&values, size));
        LAUNCH(poke, 1, 1, 0, values, count - 1);
        if (variant("reset"))
            CHECK(cudaDeviceReset());
        else
            CHECK(ordered ? cudaFreeAsync(values, 0) : cudaFree(values));
    }
    CHECK(cudaDeviceSynchronize());
}
