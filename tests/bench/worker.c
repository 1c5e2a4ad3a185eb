/* Starts CUDA for a C job, and answers the benchmark's requests for it. */
#include "worker.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

/* The simulated driver cannot run PTX, but it knows a kernel of this name that does the same. */
#define KERNEL "gpuguard_self_test"

static const char ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                          ".visible .entry " KERNEL "(.param .u64 buffer, .param .u64 offset) {\n"
                          ".reg .u64 address, extra;\n"
                          "ld.param.u64 address, [buffer];\n"
                          "ld.param.u64 extra, [offset];\n"
                          "add.u64 address, address, extra;\n"
                          "st.u32 [address], 1;\n"
                          "ret; }";

static CUfunction kernel;

void worker_require(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS) {
        fprintf(stderr, "%s failed with error %d\n", call, result);
        exit(1);
    }
}

double worker_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

CUcontext worker_start_cuda(void)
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
    REQUIRE(cuModuleLoadData(&module, ptx));
    REQUIRE(cuModuleGetFunction(&kernel, module, KERNEL));
    return context;
}

void worker_launch(CUstream stream, CUdeviceptr buffer, size_t offset)
{
    void *arguments[] = {&buffer, &offset};
    REQUIRE(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL));
}

static void run(const struct job *job, char *limits, FILE *reply)
{
    long steps = strtol(limits, &limits, 10);
    double deadline = worker_now() + strtod(limits, NULL);
    fprintf(reply, "\"steps\": [%g", job->step());
    for (long i = 1; i < steps && worker_now() < deadline; i++)
        fprintf(reply, ",%g", job->step());
    fputs("], ", reply);
}

static void answer(const struct job *job, char *request, FILE *reply)
{
    const char *verb = strsep(&request, " \n");
    fputs("{", reply);
    if (strcmp(verb, "prepare") == 0) {
        job->prepare();
    } else if (request && strcmp(verb, "begin") == 0) {
        const char *reason = job->begin(request);
        if (reason)
            fprintf(reply, "\"skipped\": \"%s\", ", reason);
    } else if (request && strcmp(verb, "run") == 0) {
        run(job, request, reply);
    } else if (request && strcmp(verb, "soak") == 0 && job->soak) {
        job->soak(strtol(request, NULL, 10));
    } else {
        fprintf(stderr, "unknown request: %s\n", verb);
        exit(1);
    }
    fprintf(reply, "\"launches\": %ld}\n", *job->launches);
    fflush(reply);
}

int worker_serve(const char *path, const struct job *job)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection < 0 || connect(connection, (struct sockaddr *)&address, sizeof address) != 0) {
        perror(path);
        return 1;
    }
    FILE *requests = fdopen(connection, "r"), *replies = fdopen(connection, "w");
    char request[64];
    while (requests && replies && fgets(request, sizeof request, requests))
        answer(job, request, replies);
    return 0;
}
