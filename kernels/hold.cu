/* Stands in for the kernel ahead of one that may start early, once the real one has finished. What
 * the later kernel does while this runs, it does without having waited.
 *
 * It counts naps and not time, which goes on while another process has the GPU. */
#include "hold.h"

enum { NAP_NANOSECONDS = 4000, QUIET_NAPS = 64, NAP_LIMIT = 4096, LAUNCH_NAPS = 1 << 16 };

extern "C" __global__ void gpuguard_hold(const hold_launch launch)
{
    volatile access_early *early = launch.early;
    const volatile uint32_t *released = launch.released;
    early->is_early = 1;
    __threadfence();
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
    for (int nap = 0;
         launch.ticket && nap < LAUNCH_NAPS && (int32_t)(*released - launch.ticket) < 0; nap++)
        __nanosleep(NAP_NANOSECONDS);
    uint32_t seen = early->accesses;
    for (int nap = 0, quiet = 0; nap < NAP_LIMIT && quiet < QUIET_NAPS; nap++) {
        __nanosleep(NAP_NANOSECONDS);
        uint32_t now = early->accesses;
        quiet = now == seen ? quiet + 1 : 0;
        seen = now;
    }
    early->is_early = 0;
    __threadfence();
}
