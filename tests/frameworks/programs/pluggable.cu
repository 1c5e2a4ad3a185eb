// An allocator for torch.cuda.MemPool, which counts its calls.
#include <cuda_runtime.h>

extern "C" {
int segments;

void *take(size_t size, int, cudaStream_t)
{
    void *address = nullptr;
    cudaMalloc(&address, size);
    segments++;
    return address;
}

void give(void *address, size_t, int, cudaStream_t)
{
    cudaFree(address);
}
}
