/* The benchmark's loops of launches and of allocations, as a worker (see bench_workers.py).
 * With no argument it starts CUDA, launches once and exits, to time the start-up. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

enum {
    BUFFER_SIZE = 100,
    LIVE_LIMIT = 100000,
    STRIDE = 7919, /* a prime, so that launches visit every buffer, and not in order */
    CALLS_PER_STEP = 100,
    LEAST_STEPS = 3,
    MOST_STEPS = 2000,
};
static const double measure_seconds = 0.2, grow_seconds = 8;

static const char touch_ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                                ".visible .entry touch(.param .u64 buffer) {\n"
                                ".reg .u64 address;\n"
                                "ld.param.u64 address, [buffer];\n"
                                "st.u32 [address], 1;\n"
                                "ret; }";

static CUfunction touch;
static CUstream stream;
static CUdeviceptr buffers[LIVE_LIMIT];
static long live, launches;

static void require(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS) {
        fprintf(stderr, "%s failed with error %d\n", call, result);
        exit(1);
    }
}
#define REQUIRE(call) require(call, #call)

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void launch(void)
{
    void *arguments[] = {&buffers[launches++ * STRIDE % live]};
    REQUIRE(cuLaunchKernel(touch, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL));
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
    double start = now();
    for (long i = 0; i < count; i++)
        call();
    REQUIRE(cuStreamSynchronize(stream));
    return (now() - start) / (double)count;
}

static void grow(long count)
{
    double deadline = now() + grow_seconds;
    while (live < count && live < LIVE_LIMIT && now() < deadline)
        REQUIRE(cuMemAlloc(&buffers[live++], BUFFER_SIZE));
}

static void measure(FILE *reply, void (*call)(void), long count)
{
    static long unreachable = LIVE_LIMIT + 1;
    if (count < unreachable)
        grow(count);
    if (live < count) {
        unreachable = count;
        fprintf(reply, "{\"skipped\": \"only %ld allocations in %g s\"}\n", live, grow_seconds);
        return;
    }
    seconds_per_call(call, CALLS_PER_STEP);
    double deadline = now() + measure_seconds;
    fputs("{\"steps\": [", reply);
    for (int i = 0; i < LEAST_STEPS || (i < MOST_STEPS && now() < deadline); i++)
        fprintf(reply, "%s%g", i ? "," : "", seconds_per_call(call, CALLS_PER_STEP));
    fprintf(reply, "], \"launches\": %ld}\n", launches);
}

static void start_cuda(void)
{
    CUdevice device;
    CUcontext context;
    CUmodule module;
    CUmemoryPool pool;
    cuuint64_t keep_everything = UINT64_MAX;
    REQUIRE(cuInit(0));
    REQUIRE(cuDeviceGet(&device, 0));
    REQUIRE(cuDevicePrimaryCtxRetain(&context, device));
    REQUIRE(cuCtxSetCurrent(context));
    REQUIRE(cuDeviceGetDefaultMemPool(&pool, device));
    REQUIRE(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_everything));
    REQUIRE(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    REQUIRE(cuModuleLoadData(&module, touch_ptx));
    REQUIRE(cuModuleGetFunction(&touch, module, "touch"));
    grow(1);
    seconds_per_call(launch, 1);
}

/* A request is "prepare", "soak:LAUNCHES", or "LOOP:LIVE_ALLOCATIONS". */
static void answer(char *request, FILE *reply)
{
    const char *name = strsep(&request, ":\n");
    long count = request ? strtol(request, NULL, 10) : 0;
    if (strcmp(name, "launch") == 0) {
        measure(reply, launch, count);
    } else if (strcmp(name, "allocate") == 0) {
        measure(reply, allocate, count);
    } else if (strcmp(name, "allocate-async") == 0) {
        measure(reply, allocate_async, count);
    } else if (strcmp(name, "soak") == 0) {
        grow(CALLS_PER_STEP);
        double seconds = seconds_per_call(launch, count);
        fprintf(reply, "{\"steps\": [%g], \"launches\": %ld}\n", seconds, launches);
    } else {
        start_cuda();
        fputs("{}\n", reply);
    }
    fflush(reply);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        start_cuda();
        return 0;
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[1]);
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection < 0 || connect(connection, (struct sockaddr *)&address, sizeof address) != 0) {
        perror(argv[1]);
        return 1;
    }
    FILE *requests = fdopen(connection, "r"), *replies = fdopen(connection, "w");
    char request[64];
    while (requests && replies && fgets(request, sizeof request, requests))
        answer(request, replies);
    return 0;
}
