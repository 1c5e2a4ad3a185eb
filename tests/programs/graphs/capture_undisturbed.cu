// A capture that forks, copies and allocates, while another thread works, replays many times.
// variant global:
// variant relaxed:
#include "graph.h"

#include <pthread.h>

static void *work_beside(void *values)
{
    cudaStream_t stream = new_stream();
    LAUNCH(fill, 1, 32, stream, (int *)values, 32);
    return nullptr;
}

static void run(bool)
{
    int *left, *right, *other, *late;
    cudaEvent_t forked, joined;
    cudaStream_t trunk = new_stream(), branch = new_stream();
    CHECK(cudaEventCreate(&forked));
    CHECK(cudaEventCreate(&joined));
    CHECK(cudaMalloc(&left, 100));
    CHECK(cudaMalloc(&right, 100));
    CHECK(cudaMalloc(&other, 200));
    CHECK(cudaMemsetAsync(left, 0, 100, trunk));

    bool relaxed = variant("relaxed");
    CHECK(cudaStreamBeginCapture(trunk, relaxed ? cudaStreamCaptureModeRelaxed
                                                : cudaStreamCaptureModeGlobal));
    CHECK(cudaEventRecord(forked, trunk));
    CHECK(cudaStreamWaitEvent(branch, forked));
    LAUNCH(increment, 1, 25, trunk, left, 25);
    CHECK(cudaMemsetAsync(right, 0, 100, branch));
    LAUNCH(increment, 1, 25, branch, right, 25);
    if (relaxed) {
        CHECK(cudaMalloc(&late, 100));
        LAUNCH(fill, 1, 25, branch, late, 25);
    }
    pthread_t thread;
    CHECK(pthread_create(&thread, nullptr, work_beside, other));
    CHECK(pthread_join(thread, nullptr));
    CHECK(cudaEventRecord(joined, branch));
    CHECK(cudaStreamWaitEvent(trunk, joined));
    CHECK(cudaMemcpyAsync(left + 24, right, sizeof(int), cudaMemcpyDeviceToDevice, trunk));
    cudaGraphExec_t executable = instantiate(end_capture(trunk));

    for (int replay = 0; replay < 50; replay++)
        CHECK(cudaGraphLaunch(executable, trunk));
    EXPECT(fetch(left) == 50 && fetch(left + 24) == 1 && fetch(other + 31) == 31);
    EXPECT(!relaxed || fetch(late + 24) == 24);
}
