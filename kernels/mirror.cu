/* Copies chunks of the access table from host to device memory. */
#include "mirror.h"

struct __attribute__((aligned(16))) piece {
    uint64_t low, high;
};

extern "C" __global__ void gpuguard_mirror(const __grid_constant__ mirror_launch launch)
{
    uint64_t start = (uint64_t)launch.chunks[blockIdx.x] * MIRROR_CHUNK_BYTES;
    const piece *from = (const piece *)(launch.from + start);
    piece *to = (piece *)(launch.to + start);
    for (uint32_t i = threadIdx.x; i < MIRROR_CHUNK_BYTES / sizeof(piece); i += blockDim.x)
        to[i] = from[i];
}
