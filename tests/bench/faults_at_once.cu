// Prints its pid once CUDA is up, waits for its input to end, and then faults in every block.
// Then it prints when that kernel got its turn on the GPU, in seconds of CLOCK_MONOTONIC.
#include <cstdio>
#include <cstring>
#include <ctime>
#include <thread>
#include <unistd.h>

__global__ void gather(float *out, const char *in, long offset, volatile int *started)
{
    if (threadIdx.x == 0) {
        *started = 1;
        __threadfence_system();
    }
    __syncthreads();
    long i = blockIdx.x * (long)blockDim.x + threadIdx.x;
    out[i] = *(const float *)(in + 4 * i + offset);
}

static void print_start(volatile int *started)
{
    while (!*started)
        usleep(200);
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("%.4f\n", now.tv_sec + now.tv_nsec / 1e9);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    const long blocks = 4096, threads = 256, bytes = 4 * blocks * threads;
    bool misaligned = argc > 1 && strcmp(argv[1], "misaligned") == 0;
    float *out;
    char *in;
    int *started;
    cudaMalloc(&out, bytes);
    cudaMalloc(&in, bytes);
    cudaMallocHost(&started, sizeof *started);
    gather<<<blocks, threads>>>(out, in, 0, started);
    if (cudaDeviceSynchronize() != cudaSuccess)
        return 2;
    *started = 0;
    std::thread clock(print_start, started);
    printf("%d\n", getpid());
    fflush(stdout);
    getchar();
    gather<<<blocks, threads>>>(out, in, misaligned ? 1 : bytes, started);
    clock.join();
    return cudaDeviceSynchronize() != cudaSuccess;
}
