/* Tells the summary where gpuguard may have hidden a bug's symptom in this run. */
#include "checks/unseen.h"

#include "heap/heap.h"
#include "record/journal.h"

/* Events are not followed, so the streams may well have been ordered by one. */
void unseen_note_use(const struct allocation *buffer, const struct stream *stream)
{
    static bool noted;
    if (noted || !buffer)
        return;
    struct fence kernel = buffer->last_kernel;
    if (!kernel.stream || kernel.stream == stream || kernel.marker <= kernel.stream->program_waited)
        return;
    noted = true;
    journal_note("Streams shared a buffer, and waiting after each launch hides any race between "
                 "them. --mode=fast%s does not wait.",
                 settings.thorough ? " without --thorough" : "");
}

static void note_late_unmapping(void)
{
    static bool noted;
    if (noted || !heap_unmaps_late())
        return;
    noted = true;
    journal_note("Kernels ran while freed buffers were still mapped, so a stale pointer that one "
                 "loads from memory can go unseen. %s",
                 settings.unmap == UNMAP_LATE ? "--unmap=prompt finds it."
                                              : "Queued work kept them from being unmapped.");
}

void unseen_note_kernel(const struct launch *launch, struct stream *stream)
{
    note_late_unmapping();
    for (uint32_t i = 0; settings.mode == MODE_SYNC && i < launch->buffer_count; i++) {
        unseen_note_use(launch->buffers[i], stream);
        launch->buffers[i]->last_kernel = fence_next(stream);
    }
}

void unseen_note_deferred_free(void)
{
    static bool noted;
    if (!noted)
        journal_note("Buffers that were freed during a stream capture stayed mapped until after "
                     "it, so a use of one meanwhile can go unseen.");
    noted = true;
}
