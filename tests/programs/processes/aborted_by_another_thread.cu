// A thread gets another's fault from a call that gpuguard does not watch, and ends the process.
// test_endings.py names the end in ENDING.
// expect: kind=out-of-bounds access=write kernel=poke size=1536 offset=1536 argument=0
// expect: error=700 error_at=any modes=sync aging=no
#undef NDEBUG
#include "kernels.h"

#include <assert.h>
#include <pthread.h>
#include <sys/prctl.h>

static void *bystander(void *ending)
{
    cudaGraph_t graph;
    CHECK(cudaSetDevice(0));
    cudaGraphExec_t executable;
    cudaError_t error = cudaGraphCreate(&graph, 0);
    for (int i = 0; i < 1000 && !(error = cudaGraphInstantiate(&executable, graph, 0)); i++)
        usleep(500);
    fprintf(stderr, "the bystander has error %d\n", error);
    prctl(PR_SET_DUMPABLE, 0);
    if (strcmp((const char *)ending, "assert") == 0)
        assert(!error);
    abort();
}

static void run(bool bug)
{
    int *values;
    pthread_t thread;
    char *ending = getenv("ENDING");
    CHECK(cudaMalloc(&values, 1536)); // @alloc
    if (ending)
        CHECK(pthread_create(&thread, nullptr, bystander, ending));
    usleep(ending ? 50000 : 0);
    START(poke, 1, 1, 0, values, 383 + bug); // @launch
    cudaError_t error = cudaDeviceSynchronize();
    if (ending)
        pthread_join(thread, nullptr);
    CHECK(error);
}
