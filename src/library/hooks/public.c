/* What include/gpuguard.h calls. Misuse is noted in the summary, and the call is ignored. */
#include "base/platform.h"
#include "checks/queries.h"
#include "checks/sync.h"
#include "checks/whole_pools.h"
#include "evidence/publish.h"
#include "heap/declared.h"
#include "hooks/hook.h"
#include "record/journal.h"
#include "stacks/stacks.h"

#include <limits.h>

EXPORT void gpuguard_v1_name(const void *buffer, const char *name)
{
    if (hooks_active && !queries_set_name((uintptr_t)buffer, name))
        journal_note("A gpuguard_name call was ignored: its pointer is not in a live buffer.");
}

EXPORT void gpuguard_v1_declare(const void *buffer, size_t size, size_t red_zone, void *cu_stream)
{
    if (!hooks_active || size == 0)
        return;
    struct stream *stream = stream_get(cu_stream, false);
    const char *problem = "its stream has no usable context";
    if (stream)
        problem = declared_add(&(struct declaration){(uintptr_t)buffer, size, red_zone, stream,
                                                     stacks_capture(STACK_HEAP), false});
    if (problem)
        journal_note("A gpuguard_declare call was ignored: %s.", problem);
    else
        whole_pools_note_declaration((uintptr_t)buffer);
}

EXPORT void gpuguard_v1_release(const void *buffer, void *cu_stream)
{
    struct stream *stream = hooks_active && buffer ? stream_get(cu_stream, false) : NULL;
    if (stream && !declared_release((uintptr_t)buffer, stream, stacks_capture(STACK_HEAP)))
        journal_note("A gpuguard_release call was ignored: no declared buffer starts there.");
}

EXPORT int gpuguard_v1_check(void)
{
    struct context *context = hooks_active ? context_current() : NULL;
    if (context && state.captures)
        journal_note("A gpuguard_check call did not wait, as a stream was being captured.");
    else if (context && sync_context(context, sync_call_driver) == CUDA_SUCCESS)
        sync_check(context, NULL);
    return (int)least(incidents_seen(), INT_MAX);
}
