/* Moves a launch's footprints from device to host memory, and readies the table for the next. */
#include "access.h"

/* One block for each entry. The host has cleared its own. */
extern "C" __global__ void gpuguard_footprint_move(access_table *device, access_table *host)
{
    access_footprint *from = &device->footprints[blockIdx.x], *to = &host->footprints[blockIdx.x];
    for (uint32_t i = threadIdx.x; blockIdx.x == 0 && i < ACCESS_UNWRITTEN_SITES; i += blockDim.x)
        device->unwritten[i] = 0;
    bool used = from->begin != 0;
    __syncthreads();
    uint64_t *words = (uint64_t *)from;
    for (uint32_t i = threadIdx.x; used && i < sizeof *from / sizeof *words; i += blockDim.x) {
        ((uint64_t *)to)[i] = words[i];
        words[i] = 0;
    }
}
