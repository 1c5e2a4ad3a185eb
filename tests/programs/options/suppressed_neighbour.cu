// Two kernels take turns on one buffer. In test_suppressed_neighbour.py `known_bad` overruns it and
// is suppressed, and `new_bad` overruns it once: queued before that finding, or after it.
// expect: aging=no modes=fast
#include "kernels.h"

__global__ void known_bad(int *values, const long *index)
{
    values[*index] = 1;
}

__global__ void new_bad(int *values, const long *index)
{
    values[*index] = 2;
}

static void hold(void *gate)
{
    while (!__atomic_load_n((int *)gate, __ATOMIC_ACQUIRE))
        usleep(100);
}

static void run(bool bug)
{
    static int gate;
    bool queued = variant("already_queued"), known = !variant("");
    long *indices, wanted[] = {0, 249 + known, !bug ? 0 : queued ? 253 : 250};
    int *values;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&values, 1000));
    CHECK(cudaMalloc(&indices, sizeof wanted));
    CHECK(cudaMemcpy(indices, wanted, sizeof wanted, cudaMemcpyHostToDevice));
    CHECK(cudaDeviceSynchronize());
    /* The launches in between use up the checks that fast mode has in hand. */
    int warm = known ? 6000 : 0;
    for (int step = 0; step < warm + 100; step++) {
        if (step == warm && queued)
            CHECK(cudaLaunchHostFunc(stream, hold, &gate));
        if (step >= warm || (step == 0 && !queued))
            LAUNCH(known_bad, 1, 1, stream, values, indices + 1);
        if (step == 0)
            CHECK(cudaStreamSynchronize(stream));
        LAUNCH(new_bad, 1, 1, stream, values, indices + (step == warm + 90 ? 2 : 0));
    }
    __atomic_store_n(&gate, 1, __ATOMIC_RELEASE);
    CHECK(cudaStreamSynchronize(stream));
}
