// A long job overruns once, learns in some way that the kernel is done, and is gone at once.
// test_endings.py names the way as the variant, and the end in ENDING.
// expect: kind=out-of-bounds access=write kernel=poke_at size=1000 offset=1000 argument=0
// expect: origin=index:1:1:250 modes=sync aging=no
#include "kernels.h"

#include <gpuguard.h>
#include <pthread.h>
#include <signal.h>

__global__ void poke_at(int *values, const int *index)
{
    values[*index] = 1;
}

__global__ void poke_through(int *const *table, const int *index)
{
    table[0][*index] = 1;
}

static int *values, *indices, **table;
static cudaStream_t stream;

static void launch(int last)
{
    if (variant("pointer_table"))
        LAUNCH(poke_through, 1, 1, stream, table, indices + last);
    else
        LAUNCH(poke_at, 1, 1, stream, values, indices + last); // @launch
}

/* With no pause before the last launch, fast mode has nothing in hand to check it at once. */
static void *work(void *)
{
    cudaEvent_t start, end;
    float time;
    CHECK(cudaEventCreate(&start));
    CHECK(cudaEventCreate(&end));
    int launches = variant("") || variant("declared") ? 0 : variant("timed_span") ? 3 : 6000;
    for (int i = 0; i <= launches; i++) {
        if (variant("timed_span"))
            CHECK(cudaEventRecord(start, stream));
        launch(i == launches);
        if (variant("timed_span")) {
            CHECK(cudaEventRecord(end, stream));
            CHECK(cudaEventSynchronize(end));
            CHECK(cudaEventElapsedTime(&time, start, end));
        }
    }
    return nullptr;
}

static void wait_by_event()
{
    cudaEvent_t event;
    cudaStream_t other = new_stream();
    CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    CHECK(cudaEventRecord(event, stream));
    if (variant("event"))
        CHECK(cudaEventSynchronize(event));
    while (variant("event_query") && cudaEventQuery(event) == cudaErrorNotReady)
        usleep(100);
    if (variant("event_in_other_stream")) {
        CHECK(cudaStreamWaitEvent(other, event));
        CHECK(cudaStreamSynchronize(other));
    }
}

static void wait(cudaStream_t blocking)
{
    int words[100] = {};
    if (strstr(program_variant, "event"))
        wait_by_event();
    if (variant("stream") || variant("declared") || variant("pointer_table"))
        CHECK(cudaStreamSynchronize(stream));
    while (variant("query") && cudaStreamQuery(stream) == cudaErrorNotReady)
        usleep(100);
    if (variant("device") || variant("other_thread_device"))
        CHECK(cudaDeviceSynchronize());
    if (variant("download") || variant("other_thread_download"))
        CHECK(cudaMemcpy(words, values, sizeof words, cudaMemcpyDefault));
    if (variant("upload"))
        CHECK(cudaMemcpy(values, words, sizeof words, cudaMemcpyHostToDevice));
    if (variant("legacy"))
        CHECK(cudaStreamSynchronize(cudaStreamLegacy));
    if (variant("after_legacy")) {
        CHECK(cudaMemsetAsync(values, 0, 4, blocking));
        CHECK(cudaStreamSynchronize(blocking));
    }
}

/* The red zone is still to be written in one stream when another's launch is given the buffer. */
static void declare_elsewhere()
{
    cudaEvent_t event;
    cudaStream_t other = new_stream();
    CHECK(cudaEventCreate(&event));
    CHECK(cudaMalloc(&values, 2000));
    LAUNCH(dawdle, 1, 1, other, 50);
    gpuguard_declare(values, 1000, 256, other);
    CHECK(cudaEventRecord(event, other));
    CHECK(cudaStreamWaitEvent(stream, event));
}

static void run(bool bug)
{
    int wanted[] = {0, 249 + bug};
    cudaStream_t blocking;
    CHECK(cudaStreamCreateWithFlags(&blocking, cudaStreamDefault));
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    CHECK(cudaMalloc(&indices, sizeof wanted));
    CHECK(cudaMalloc(&table, sizeof values));
    CHECK(cudaMemcpy(indices, wanted, sizeof wanted, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpy(table, &values, sizeof values, cudaMemcpyHostToDevice));
    if (strstr(program_variant, "other_thread")) {
        pthread_t thread;
        stream = cudaStreamPerThread;
        CHECK(pthread_create(&thread, nullptr, work, nullptr));
        CHECK(pthread_join(thread, nullptr));
    } else {
        stream = variant("after_legacy") ? cudaStreamLegacy : blocking;
        if (variant("declared"))
            declare_elsewhere();
        work(nullptr);
    }
    wait(blocking);

    const char *ending = getenv("ENDING") ?: "";
    if (strcmp(ending, "kill") == 0)
        raise(SIGKILL);
    if (strcmp(ending, "exec") == 0)
        execlp("true", "true", nullptr);
}
