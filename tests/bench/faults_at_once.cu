// Prints its pid once CUDA is up, waits for a line of input, and then faults in every block.
#include <cstdio>
#include <cstring>
#include <unistd.h>

__global__ void gather(float *out, const char *in, long offset)
{
    long i = blockIdx.x * (long)blockDim.x + threadIdx.x;
    out[i] = *(const float *)(in + 4 * i + offset);
}

int main(int argc, char **argv)
{
    const long blocks = 4096, threads = 256, bytes = 4 * blocks * threads;
    bool misaligned = argc > 1 && strcmp(argv[1], "misaligned") == 0;
    float *out;
    char *in;
    cudaMalloc(&out, bytes);
    cudaMalloc(&in, bytes);
    gather<<<blocks, threads>>>(out, in, 0);
    if (cudaDeviceSynchronize() != cudaSuccess)
        return 2;
    printf("%d\n", getpid());
    fflush(stdout);
    getchar();
    gather<<<blocks, threads>>>(out, in, misaligned ? 1 : bytes);
    return cudaDeviceSynchronize() != cudaSuccess;
}
