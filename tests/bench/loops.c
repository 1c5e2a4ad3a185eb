/* The benchmark's loops of launches and of allocations.
 * With no argument it starts CUDA, launches once and exits, to time the start-up. */
#include "worker.h"

#include <stdlib.h>
#include <string.h>

enum {
    BUFFER_SIZE = 100,
    LIVE_LIMIT = 100000,
    STRIDE = 7919, /* a prime, so that launches visit every buffer, and not in order */
    CALLS_PER_STEP = 100,
    GROW_SECONDS = 8,
};

static CUstream stream;
static CUdeviceptr buffers[LIVE_LIMIT];
static long live, launches;
static void (*chosen_call)(void);

static void launch(void)
{
    worker_launch(stream, buffers[launches++ * STRIDE % live], 0);
}

static void allocate(void)
{
    CUdeviceptr buffer;
    REQUIRE(cuMemAlloc(&buffer, BUFFER_SIZE));
    REQUIRE(cuMemFree(buffer));
}

static void allocate_async(void)
{
    CUdeviceptr buffer;
    REQUIRE(cuMemAllocAsync(&buffer, BUFFER_SIZE, stream));
    REQUIRE(cuMemFreeAsync(buffer, stream));
}

static double seconds_per_call(void (*call)(void), long count)
{
    double start = worker_now();
    for (long i = 0; i < count; i++)
        call();
    REQUIRE(cuStreamSynchronize(stream));
    return (worker_now() - start) / (double)count;
}

static void grow(long count)
{
    double deadline = worker_now() + GROW_SECONDS;
    while (live < count && live < LIVE_LIMIT && worker_now() < deadline)
        REQUIRE(cuMemAlloc(&buffers[live++], BUFFER_SIZE));
}

static void prepare(void)
{
    worker_start_cuda();
    REQUIRE(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    REQUIRE(cuMemAlloc(&buffers[live++], BUFFER_SIZE));
    seconds_per_call(launch, 1);
}

/* A case is "LOOP:LIVE_ALLOCATIONS". */
static const char *begin(const char *name)
{
    static long unreachable = LIVE_LIMIT + 1;
    static char reason[64];
    const char *colon = strchr(name, ':');
    long count = colon ? strtol(colon + 1, NULL, 10) : 0;
    if (count < unreachable)
        grow(count);
    if (live < count) {
        unreachable = count;
        snprintf(reason, sizeof reason, "only %ld allocations in %d s", live, GROW_SECONDS);
        return reason;
    }
    if (strstr(name, "launch"))
        chosen_call = launch;
    else
        chosen_call = strstr(name, "async") ? allocate_async : allocate;
    return NULL;
}

static double step(void)
{
    return seconds_per_call(chosen_call, CALLS_PER_STEP);
}

static void soak(long count)
{
    grow(CALLS_PER_STEP);
    seconds_per_call(launch, count);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return worker_serve(argv[1], &(struct job){prepare, begin, step, soak, &launches});
    prepare();
    return 0;
}
