/* Tells the summary where gpuguard may have hidden a bug's symptom in this run, and which option
 * would show it. Everything here needs the state lock. */
#pragma once

#include "evidence/history.h"

/* A kernel, which may be a graph's node, is being queued in the stream. */
void unseen_note_kernel(const struct launch *launch, struct stream *stream);

/* A copy, a memset or a free of the buffer, which may be NULL, is being queued in the stream. */
void unseen_note_use(const struct allocation *buffer, const struct stream *stream);

/* Kernels are being launched while a free waits for a stream capture to end. */
void unseen_note_deferred_free(void);
