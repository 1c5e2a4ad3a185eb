/* Readies the patches for one launch or node, and afterwards moves its footprints to the host. */
#include "turn.h"

extern "C" __global__ void gpuguard_turn_begin(const __grid_constant__ turn_launch launch)
{
    for (uint32_t i = threadIdx.x; i < sizeof launch.turn / sizeof(uint64_t); i += blockDim.x)
        ((uint64_t *)&launch.table->turn)[i] = ((const uint64_t *)&launch.turn)[i];
}

extern "C" __global__ void gpuguard_turn_end(const __grid_constant__ turn_launch launch)
{
    __shared__ uint32_t places[FOOTPRINT_BUFFERS]; /* among the results, counted from 1 */
    access_table *table = launch.table;
    for (uint32_t i = threadIdx.x; i < ACCESS_UNWRITTEN_SITES; i += blockDim.x)
        table->unwritten[i] = 0;
    table->turn.node = table->early.is_early = 0;
    table->turn.view_count = table->turn.tensor_count = 0;
    for (uint32_t i = threadIdx.x; i < FOOTPRINT_BUFFERS; i += blockDim.x) {
        access_footprint *footprint = &table->footprints[i];
        places[i] = footprint->begin ? atomicAdd_system(&launch.results->count, 1) + 1 : 0;
        footprint->node = launch.turn.node;
    }
    __syncthreads();
    for (uint32_t i = 0; i < FOOTPRINT_BUFFERS; i++) {
        uint64_t *words = (uint64_t *)&table->footprints[i];
        for (uint32_t k = threadIdx.x; places[i] && k < sizeof(access_footprint) / sizeof *words;
             k += blockDim.x) {
            if (places[i] <= TURN_FOOTPRINTS)
                ((uint64_t *)&launch.results->footprints[places[i] - 1])[k] = words[k];
            words[k] = 0;
        }
    }
}
