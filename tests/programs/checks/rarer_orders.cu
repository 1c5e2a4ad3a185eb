// One stream fills a buffer and another reads it. The twins order them in less common ways, and
// the bugs do something that only looks like it.
// expect: modes=thorough,copied options=--checks=streams kind=stream-race access=read kernel=peek
// expect: size=1000 argument=1 offset=40 other=fill
// variant peer_copy: on=sim
// variant programmatic_event:
// variant launch_event:
// variant green_context:
// variant first_seen_in_capture:
// variant destroyed:
// variant registered:
// variant device_variable: on=gpu
#include "../graphs/graph.h"

#ifdef __CUDACC__
__device__ int variable;
#endif

static cudaStream_t producer, consumer;
static cudaEvent_t event;

static cudaStream_t green_stream()
{
    CUdevResource all;
    CUdevResourceDesc description;
    CUgreenCtx green;
    CUstream stream;
    CHECK(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
    CHECK(cuDevResourceGenerateDesc(&description, &all, 1));
    CHECK(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    CHECK(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
    return stream;
}

static cudaStream_t stream_from_capture(unsigned flags)
{
    cudaStream_t origin = new_stream(), side;
    CHECK(cudaStreamCreateWithFlags(&side, flags));
    CHECK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
    CHECK(cudaEventRecord(event, origin));
    CHECK(cudaStreamWaitEvent(side, event));
    CHECK(cudaEventRecord(event, side));
    CHECK(cudaStreamWaitEvent(origin, event));
    CHECK(cudaGraphDestroy(end_capture(origin)));
    return side;
}

static void launch_with_event(cudaLaunchAttributeID kind, int *values, int count)
{
    cudaLaunchAttribute attribute = {};
    attribute.id = kind;
    attribute.val.programmaticEvent.event = event; /* both kinds begin with it */
    cudaLaunchConfig_t config = {1, 250, 0, producer, &attribute, 1};
    void *arguments[] = {&values, &count};
    CHECK(cudaLaunchKernelExC(&config, KERNEL(fill), arguments)); // @other:programmatic_event
}

static void copy_between_devices(bool blocking, int *source)
{
    int *target;
    CHECK(cudaSetDevice(1));
    CHECK(cudaMalloc(&target, 4));
    if (blocking)
        CHECK(cudaMemcpyPeer(target, 1, source, 0, 4));
    else
        CHECK(cudaMemcpyAsync(target, source, 4, cudaMemcpyDefault, new_stream()));
    CHECK(cudaSetDevice(0));
}

static void download(bool pageable, const int *values)
{
    alignas(65536) static int host[16384];
    void *target = host;
    if (!pageable && variant("registered"))
        CHECK(cudaHostRegister(host, sizeof host, 0));
#ifdef __CUDACC__
    if (!pageable && variant("device_variable"))
        CHECK(cudaGetSymbolAddress(&target, variable));
#endif
    CHECK(cudaMemcpyAsync(target, values, 4, cudaMemcpyDefault, producer));
}

static void run(bool bug)
{
    int *values, *result, *spare;
    producer = new_stream(), consumer = new_stream();
    CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    CHECK(cudaMalloc(&result, sizeof *result));
    CHECK(cudaMalloc(&spare, sizeof *spare));
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    if (variant("green_context"))
        producer = green_stream();
    if (variant("first_seen_in_capture")) {
        producer = stream_from_capture(bug ? cudaStreamNonBlocking : cudaStreamDefault);
        consumer = cudaStreamLegacy;
    }

    if (variant("programmatic_event"))
        launch_with_event(bug ? cudaLaunchAttributeLaunchCompletionEvent
                              : cudaLaunchAttributeProgrammaticEvent,
                          values, 250);
    else
        LAUNCH(fill, 1, 250, producer, values, 250); // @other

    if (variant("launch_event") && !bug)
        launch_with_event(cudaLaunchAttributeLaunchCompletionEvent, spare, 1);
    if (strstr(program_variant, "event"))
        CHECK(cudaStreamWaitEvent(consumer, event));
    if (variant("peer_copy"))
        copy_between_devices(!bug, spare);
    if (variant("green_context") && !bug)
        CHECK(cudaDeviceSynchronize());
    if (variant("registered") || variant("device_variable"))
        download(!bug, values);
    if (variant("destroyed")) {
        if (!bug)
            CHECK(cudaStreamSynchronize(producer));
        CHECK(cudaStreamDestroy(producer));
        usleep(50000); /* so that it is idle, and gpuguard could reuse what it kept for it */
        consumer = new_stream();
    }
    LAUNCH(peek, 1, 1, consumer, result, values, 10); // @launch
    EXPECT(fetch(result) == 10 || bug);
}
