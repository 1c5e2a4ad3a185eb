// One thread waits inside a launch while another makes more launches than gpuguard remembers.
// expect: on=sim
#include "kernels.h"

#include <atomic>
#include <pthread.h>

struct table {
    uint64_t words[500];
};

__global__ void take_table(table) {}

static std::atomic<bool> released;
static cudaStream_t blocked;
static int *values;

static void hold(void *)
{
    while (!released)
        usleep(1000);
}

/* A stream takes about 1,000 launches before the driver makes its caller wait. */
static void *launch_pokes(void *count)
{
    for (long i = 0; i < (long)count; i++)
        LAUNCH(poke, 1, 1, blocked, values, i % 1024);
    return nullptr;
}

static void run(bool)
{
    pthread_t first, second;
    blocked = new_stream();
    CHECK(cudaMalloc(&values, 4096));
    CHECK(cudaLaunchHostFunc(blocked, hold, nullptr));
    CHECK(pthread_create(&first, nullptr, launch_pokes, (void *)1100));
    usleep(600000);
    CHECK(pthread_create(&second, nullptr, launch_pokes, (void *)1));
    usleep(200000);

    table large;
    memset(&large, 0x3f, sizeof large);
    cudaStream_t other = new_stream();
    for (int i = 0; i < 1200; i++)
        LAUNCH(take_table, 1, 1, other, large);
    released = true;
    CHECK(pthread_join(first, nullptr));
    CHECK(pthread_join(second, nullptr));
    EXPECT(fetch(values + 1023) == 1);
}
