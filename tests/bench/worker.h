/* What the benchmark's C jobs share: the requests of bench_workers.py, and a kernel to launch. */
#pragma once

#include <cuda.h>
#include <stdio.h>

/* Ends the process if the call fails. */
#define REQUIRE(call) worker_require(call, #call)
void worker_require(CUresult result, const char *call);

double worker_now(void);

/* Starts CUDA, with a pool that never gives memory back, and makes the context current. */
CUcontext worker_start_cuda(void);

/* Launches one thread, which stores four bytes at that place. Any thread may call it. */
void worker_launch(CUstream stream, CUdeviceptr buffer, size_t offset);

struct job {
    void (*prepare)(void);
    const char *(*begin)(const char *name); /* returns why that case is skipped, or NULL */
    double (*step)(void);                   /* returns the seconds to report */
    void (*soak)(long launches);            /* may be NULL */
    const long *launches;                   /* how many it has made */
};

/* Answers requests until the socket at `path` closes. Returns the exit status. */
int worker_serve(const char *path, const struct job *job);
