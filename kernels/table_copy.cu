/* Copies chunks of the access table from host to device memory. */
#include "table_copy.h"

struct __attribute__((aligned(16))) piece {
    uint64_t low, high;
};

extern "C" __global__ void gpuguard_table_copy(const __grid_constant__ table_copy_launch launch)
{
    uint64_t start = (uint64_t)launch.chunks[blockIdx.x] * TABLE_COPY_CHUNK_BYTES;
    const piece *from = (const piece *)(launch.from + start);
    piece *to = (piece *)(launch.to + start);
    for (uint32_t i = threadIdx.x; i < TABLE_COPY_CHUNK_BYTES / sizeof(piece); i += blockDim.x)
        to[i] = from[i];
}
