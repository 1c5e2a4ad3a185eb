// A worker is killed as soon as it knows that its slow kernel is done, so nothing went unjudged.
// expect: aging=no
// variant device:
// variant query:
// variant event:
// variant copy:
#include "kernels.h"

static void work(void)
{
    int *values;
    cudaEvent_t done;
    CHECK(cudaMalloc(&values, 1000));
    CHECK(cudaEventCreate(&done));
    LAUNCH(dawdle, 1, 1, 0, 100);
    LAUNCH(fill, 1, 250, 0, values, 250);
    CHECK(cudaEventRecord(done, 0));
    if (variant("device"))
        CHECK(cudaDeviceSynchronize());
    while (variant("query") && cudaStreamQuery(0) == cudaErrorNotReady)
        usleep(1000);
    if (variant("event"))
        CHECK(cudaEventSynchronize(done));
    if (variant("copy"))
        EXPECT(fetch(values + 7) == 7);
    kill(getpid(), SIGKILL);
}

static void run(bool)
{
    int *values, status;
    pid_t worker = fork();
    if (worker == 0)
        work();
    EXPECT(waitpid(worker, &status, 0) == worker && WIFSIGNALED(status));
    CHECK(cudaMalloc(&values, 1000));
}
