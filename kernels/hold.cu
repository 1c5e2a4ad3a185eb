/* Stands in for the kernel ahead of one that may start early, once the real one has finished. What
 * the patches see while this runs, the later kernel does without having waited.
 *
 * It counts naps and not time, which goes on while another process has the GPU. */
#include "turn.h"

enum { NAP_NANOSECONDS = 4000, QUIET_NAPS = 64, NAP_LIMIT = 4096, LAUNCH_NAPS = 1 << 16 };

extern "C" __global__ void gpuguard_hold(const __grid_constant__ turn_launch launch)
{
    volatile access_table *table = launch.table;
    const volatile uint32_t *released = &launch.results->released;
    if (threadIdx.x)
        return;
    table->is_early = 1;
    __threadfence();
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
    for (int nap = 0;
         launch.ticket && nap < LAUNCH_NAPS && (int32_t)(*released - launch.ticket) < 0; nap++)
        __nanosleep(NAP_NANOSECONDS);
    uint32_t seen = table->early_accesses;
    for (int nap = 0, quiet = 0; nap < NAP_LIMIT && quiet < QUIET_NAPS; nap++) {
        __nanosleep(NAP_NANOSECONDS);
        uint32_t now = table->early_accesses;
        quiet = now == seen ? quiet + 1 : 0;
        seen = now;
    }
    table->is_early = 0;
    __threadfence();
}
