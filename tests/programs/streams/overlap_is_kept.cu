// Fast mode lets a kernel start early, once it has seen that one does.
// expect: on=gpu modes=fast note="kept from overlapping.*--checks=streams"
#include "checks/early.h"

__global__ void await_follower(volatile int *started, int *overlaps)
{
    cudaTriggerProgrammaticLaunchCompletion();
    for (long long end = device_nanoseconds() + 200000000; !*started && device_nanoseconds() < end;)
        continue;
    *overlaps += *started;
}

__global__ void follow(volatile int *started)
{
    *started = 1;
    cudaGridDependencySynchronize();
    *started = 0;
}

static void run(bool)
{
    enum { STEPS = 100 };
    early_buffers on;
    CHECK(cudaMemsetAsync(on.values, 0, 4, on.stream));
    CHECK(cudaMemsetAsync(on.result, 0, 4, on.stream));
    for (int step = 0; step < STEPS; step++) {
        LAUNCH(await_follower, 1, 1, on.stream, on.values, on.result);
        CHECK(launch_early(KERNEL(follow), 1, on.stream, on.values));
    }
    EXPECT(fetch(on.result) >= STEPS - 3);
}
