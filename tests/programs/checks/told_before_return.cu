// One stream tells the host that it has filled a buffer. Another thread hears that, and copies the
// buffer in a second stream, before the call that queued the signal is back. XLA works like this.
// expect: modes=thorough,copied options=--checks=streams note="no order that gpuguard can see"
// expect: sim.env=SIMCUDA_LAUNCH_LAG_MS=200 aging=no
// variant host_function:
// variant next_kernel:
// variant same_kernel:
// variant registered:
// variant host_node:
// variant kernel_node:
#include "flags.h"
#include "graphs/graph.h"

#include <pthread.h>

enum { COUNT = 100 };

static int *values, *copied, *flag;
static cudaStream_t producer, consumer;

static void *copy_when_told(void *)
{
    wait_for(flag);
    CHECK(cudaMemcpyAsync(copied, values, COUNT * sizeof *values, cudaMemcpyDefault, consumer));
    return nullptr;
}

static void tell()
{
    if (variant("host_function") || variant("host_node"))
        CHECK(cudaLaunchHostFunc(producer, raise_flag, flag));
    else
        LAUNCH(publish, 1, 1, producer, values, variant("same_kernel") ? COUNT : 0, flag);
}

static cudaGraphExec_t capture_telling()
{
    CHECK(cudaStreamBeginCapture(producer, cudaStreamCaptureModeGlobal));
    tell();
    return instantiate(end_capture(producer));
}

static void run(bool)
{
    pthread_t thread;
    producer = new_stream(), consumer = new_stream();
    CHECK(cudaMalloc(&values, COUNT * sizeof *values));
    CHECK(cudaMalloc(&copied, COUNT * sizeof *values));
    alignas(65536) static int page[16384];
    if (variant("registered"))
        CHECK(cudaHostRegister(flag = page, sizeof page, cudaHostRegisterMapped));
    else
        CHECK(cudaMallocHost(&flag, sizeof *flag));
    *flag = 0;
    cudaGraphExec_t graph = strstr(program_variant, "node") ? capture_telling() : nullptr;
    CHECK(pthread_create(&thread, nullptr, copy_when_told, nullptr));
    if (!variant("same_kernel"))
        LAUNCH(fill, 1, COUNT, producer, values, COUNT);
    if (graph)
        CHECK(cudaGraphLaunch(graph, producer));
    else
        tell();
    CHECK(pthread_join(thread, nullptr));
    CHECK(cudaDeviceSynchronize());
    EXPECT(fetch(copied + 10) == 10);
}
