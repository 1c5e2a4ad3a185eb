/* Queues the scan kernel, and reads what it has found. */
#pragma once

#include "checks/check.h"
#include "scan.h"

/* Scans that are being put together. They go into the stream, or else into the escort. */
struct scans {
    struct context *context;
    const struct stream *stream;
    struct escort *escort;
    struct scan_launch launch;
};

/* Gives the context the kernel, unless it has it. Hold no stream's lock. */
void scans_prepare(struct context *context);

/* `span` is the buffer's, or with SCAN_PART or SCAN_TO_HOST a part of it. */
void scans_add(struct scans *scans, const struct allocation *buffer, struct span span,
               enum scan_type type, uint8_t flags);
void scans_finish(struct scans *scans);

/* Takes the records of the next launch that has any, and returns how many. */
uint32_t scans_take(struct scan_record records[SCAN_TASKS]);
