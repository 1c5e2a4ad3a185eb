// One thread frees buffers while another begins captures, which a wait for the context would end.
// expect: aging=no
#include "graph.h"

#include <pthread.h>

constexpr int ROUNDS = 300;

static void *free_buffers(void *)
{
    for (int i = 0; i < ROUNDS; i++) {
        int *values;
        CHECK(cudaMalloc(&values, 1000));
        CHECK(cudaFree(values));
    }
    return nullptr;
}

static void run(bool)
{
    int *values;
    pthread_t other;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&values, 1000));
    LAUNCH(poke, 1, 1, stream, values, 0);
    EXPECT(pthread_create(&other, nullptr, free_buffers, nullptr) == 0);
    while (pthread_tryjoin_np(other, nullptr) != 0) {
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
        LAUNCH(poke, 1, 1, stream, values, 0);
        CHECK(cudaGraphDestroy(end_capture(stream)));
        usleep(20);
    }
}
