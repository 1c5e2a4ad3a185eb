/* What include/gpuguard.h calls. Misuse is noted in the summary, and the call is ignored. */
#include "driver/platform.h"
#include "fault/incident.h"
#include "heap/declared.h"
#include "journal/journal.h"
#include "launch/settle.h"
#include "preload/hook.h"
#include "stacks/stacks.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_LIMIT = 255 };

EXPORT void gpuguard_v1_name(const void *buffer, const char *name)
{
    if (!hooks_active)
        return;
    state_lock();
    struct allocation *allocation = shadow_find_innermost((uintptr_t)buffer);
    bool found = allocation && allocation_live(allocation);
    if (found) {
        free(allocation->name);
        allocation->name = name ? strndup(name, NAME_LIMIT) : NULL;
    }
    state_unlock();
    if (!found)
        journal_note("A gpuguard_name call was ignored: its pointer is not in a live buffer.");
}

EXPORT void gpuguard_v1_declare(const void *buffer, size_t size, size_t red_zone, void *stream)
{
    if (!hooks_active || size == 0)
        return;
    struct lane *lane = lane_get(stream, false);
    const char *problem = "its stream has no usable context";
    if (lane)
        problem = declared_add((uintptr_t)buffer, size, red_zone, lane, stacks_capture(STACK_HEAP));
    if (problem)
        journal_note("A gpuguard_declare call was ignored: %s.", problem);
}

EXPORT void gpuguard_v1_release(const void *buffer, void *stream)
{
    struct lane *lane = hooks_active && buffer ? lane_get(stream, false) : NULL;
    if (lane && !declared_release((uintptr_t)buffer, lane, stacks_capture(STACK_HEAP)))
        journal_note("A gpuguard_release call was ignored: no declared buffer starts there.");
}

EXPORT int gpuguard_v1_check(void)
{
    struct context *context = hooks_active ? context_current() : NULL;
    if (context && state.captures)
        journal_note("A gpuguard_check call did not wait, as a stream was being captured.");
    else if (context && settle_context(context, settle_synchronize) == CUDA_SUCCESS)
        settle_check(context, NULL);
    return (int)least(incidents_seen(), INT_MAX);
}
