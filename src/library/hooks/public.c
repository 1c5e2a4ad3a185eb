/* What include/gpuguard.h and src/adapters/gpuguard.py call. A call that makes no sense is ignored.
 * For the first the summary says so, and the second is told. */
#include "base/platform.h"
#include "base/state.h"
#include "checks/table.h"
#include "evidence/publish.h"
#include "frameworks/tensors.h"
#include "frameworks/whole_pools.h"
#include "heap/nested.h"
#include "pipeline/marking.h"
#include "pipeline/queries.h"
#include "pipeline/sync.h"
#include "record/journal.h"
#include "stacks/stacks.h"

#include <limits.h>

/* As CUDA takes it, in the current context. The runtime gives a thread that only at its first call,
 * and ours may come earlier. */
static struct stream *stream_for(const void *buffer, CUstream cu_stream)
{
    const struct allocation *outer = context_current() ? NULL : heap_find((uintptr_t)buffer);
    const struct context *context = outer ? outer->context ?: contexts : NULL;
    while (context && (context->device != outer->device || !context_alive(context)))
        context = context->next;
    ENTER_CONTEXT(context);
    return stream_get(cu_stream, false);
}

/* In Python the default stream is that of the array's device, whichever is current. */
static struct stream *array_stream(uint64_t address, CUstream cu_stream)
{
    const struct allocation *buffer = heap_find(address);
    return buffer ? tensors_stream(buffer->device->ordinal, cu_stream) : NULL;
}

EXPORT int gpuguard_v1_name_array(uint64_t address, const char *name)
{
    if (!state.active)
        return false;
    STATE_ENTER;
    return queries_set_name(address, name);
}

EXPORT void gpuguard_v1_name(const void *buffer, const char *name)
{
    if (state.active && !gpuguard_v1_name_array((uintptr_t)buffer, name))
        journal_note("A gpuguard_name call was ignored: its pointer is not in a live buffer.");
}

EXPORT const char *gpuguard_v1_mark_array(uint64_t address, uint64_t size, int freed,
                                          CUstream cu_stream)
{
    if (!state.active)
        return size ? "this process has not started CUDA" : NULL;
    STATE_ENTER;
    return marking_set(address, size, freed, array_stream(address, cu_stream));
}

EXPORT void gpuguard_v1_mark(const void *start, size_t size, int freed, void *cu_stream)
{
    if (!state.active)
        return;
    STATE_ENTER;
    const char *problem = marking_set((uintptr_t)start, size, freed, stream_for(start, cu_stream));
    if (problem)
        journal_note("A gpuguard_mark_%s call was ignored: %s.", freed ? "freed" : "allocated",
                     problem);
}

EXPORT void gpuguard_v1_declare(const void *buffer, size_t size, size_t red_zone, void *cu_stream)
{
    if (!state.active || size == 0)
        return;
    STATE_ENTER;
    struct stream *stream = stream_for(buffer, cu_stream);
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
    if (!state.active || !buffer)
        return;
    STATE_ENTER;
    struct stream *stream = stream_for(buffer, cu_stream);
    if (stream && !declared_release((uintptr_t)buffer, stream, stacks_capture(STACK_HEAP)))
        journal_note("A gpuguard_release call was ignored: no declared buffer starts there.");
}

/* Has these bytes of an array scanned, as if they were copied to the host. False if none ever are.
 */
EXPORT bool gpuguard_v1_show_array(uint64_t address, uint64_t size, const char *dtype,
                                   CUstream cu_stream)
{
    if (!state.active || !(settings.checks & CHECK_NAN))
        return false;
    STATE_ENTER;
    struct stream *stream = array_stream(address, cu_stream);
    if (stream)
        checks_run(BEFORE, &(struct work){.kind = WORK_SHOWING,
                                          .api = "gpuguard.check",
                                          .stream = stream,
                                          .sides = (struct span[]){{address, .length = size}, {0}},
                                          .dtype = dtype});
    return true;
}

/* Of the array's device, or with 0 of the current context. */
EXPORT int gpuguard_v1_check_array(uint64_t address)
{
    if (!state.active)
        return (int)least(incidents_seen(), INT_MAX);
    STATE_ENTER;
    const struct stream *stream = array_stream(address, NULL);
    struct context *context = stream ? stream->context : context_current();
    if (context && state.captures)
        journal_note("A gpuguard_check call did not wait, as a stream was being captured. Call it "
                     "after the capture.");
    else if (context && sync_context(context, sync_call_driver) == CUDA_SUCCESS)
        sync_check(context, NULL);
    checks_run(DONE, &(struct work){.kind = WORK_WAIT});
    return (int)least(incidents_seen(), INT_MAX);
}

EXPORT int gpuguard_v1_check(void)
{
    return gpuguard_v1_check_array(0);
}
