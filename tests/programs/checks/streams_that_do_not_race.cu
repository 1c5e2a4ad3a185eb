// Streams with no order that share a buffer correctly, and ones whose order gpuguard cannot see.
// expect: modes=thorough,copied options=--checks=streams note="^(?!.*no order)"
// variant shared_input:
// variant halves:
// variant columns:
// variant rows_of_a_copy:
// variant atomics: on=gpu
// variant host_polls: note="no order that gpuguard can see"
// variant host_function: note="no order that gpuguard can see"
// variant device_flag: note="no order that gpuguard can see"
// variant waiting_kernel: note="no order that gpuguard can see"
#include "flags.h"

enum { COUNT = 30000 };

__global__ void set_bytes(char *bytes, int first, int step)
{
    bytes[first + thread_index() * step] = 1;
}

__global__ void consume(int *result, const int *values, const volatile int *flag)
{
    while (!*flag)
        device_pause(1);
    for (int i = 0; i < 100; i++)
        *result += values[i];
}

__global__ void await_flag(const volatile int *flag)
{
    while (!*flag)
        device_pause(1);
}

__global__ void count([[maybe_unused]] int *total)
{
#ifdef __CUDACC__
    atomicAdd(total, 1);
#endif
}

static void share(int side, cudaStream_t stream, int *values, int *results)
{
    char *bytes = (char *)values;
    if (variant("shared_input"))
        LAUNCH(peek, 1, 1, stream, results + side, values, 10);
    else if (variant("halves"))
        LAUNCH(set_bytes, COUNT / 200, 100, stream, bytes, side * COUNT / 2, 1);
    else if (variant("columns"))
        LAUNCH(set_bytes, COUNT / 300, 100, stream, bytes, side, 3);
    else if (variant("rows_of_a_copy"))
        CHECK(cudaMemcpy2DAsync(bytes + 4 * side, 8, results, 4, 4, 2, cudaMemcpyDefault, stream));
    else
        LAUNCH(count, 2, 100, stream, values);
}

static void run(bool)
{
    int *values, *results, *flag, *host_flag;
    cudaStream_t streams[] = {new_stream(), new_stream()};
    CHECK(cudaMalloc(&values, COUNT));
    CHECK(cudaMalloc(&results, 2 * sizeof *results));
    CHECK(cudaMalloc(&flag, sizeof *flag));
    CHECK(cudaMallocHost(&host_flag, sizeof *host_flag));
    CHECK(cudaMemset(flag, *host_flag = 0, sizeof *flag));
    CHECK(cudaDeviceSynchronize());
    if (variant("device_flag")) {
        LAUNCH(publish, 1, 1, streams[0], values, 100, flag);
        LAUNCH(consume, 1, 1, streams[1], results, values, flag);
    } else if (variant("waiting_kernel")) {
        LAUNCH(publish, 1, 1, streams[0], values, 100, flag);
        LAUNCH(await_flag, 1, 1, streams[1], flag);
        LAUNCH(peek, 1, 1, streams[1], results, values, 10);
    } else if (variant("host_polls") || variant("host_function")) {
        LAUNCH(publish, 1, 1, streams[0], values, 100, variant("host_polls") ? host_flag : flag);
        if (variant("host_function"))
            CHECK(cudaLaunchHostFunc(streams[0], raise_flag, host_flag));
        wait_for(host_flag);
        usleep(100000);
        LAUNCH(peek, 1, 1, streams[1], results, values, 10);
    } else {
        for (int i = 0; i < 4; i++)
            share(i % 2, streams[i % 2], values, results);
    }
    CHECK(cudaDeviceSynchronize());
}
