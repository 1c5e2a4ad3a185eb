/* The operation log: what the program has lately asked of the GPU, in memory of a fixed size. It
 * keeps the last LOG_LENGTH launches, and as many other operations. */
#pragma once

#include "model/kernels.h"
#include "model/stream.h"
#include "model/views.h"

/* A stream queues about 1,000 launches before the driver makes the host wait. */
enum { LOG_LENGTH = 1 << 14, OPERATION_ATTRIBUTE_LIMIT = 32 };

enum operation_kind {
    OPERATION_LAUNCH,
    OPERATION_GRAPH_LAUNCH,
    OPERATION_COPY,
    OPERATION_MEMSET,
    OPERATION_EVENT_RECORD,
    OPERATION_EVENT_WAIT,
};

/* A graph's nodes are described this way too, but are not in the log. */
struct operation {
    uint64_t serial; /* counts all operations, from 1 */
    uint64_t id;     /* counts launches; for any other operation, the launches before it */
    const char *api;

    /* Its stream. A launch has the first marker after it as well, and a launch that
     * the driver refused has neither. */
    struct fence fence;
    uint64_t stream_id;
    uint64_t awaited; /* order_newest_awaited, as it was queued */
    uint32_t stack;
    uint8_t kind;

    /* Otherwise its marker may be a plain write, which a late fault does not stop. */
    bool checked_at_once;

    uint8_t attribute_count, view_count;
    uint32_t argument_bytes, buffer_count;
    uint64_t position; /* of the next four in the log's storage */
    const CUlaunchAttribute *attributes;
    struct view *views; /* that its arguments point to, under --checks=views */
    unsigned char *arguments;
    struct allocation **buffers; /* that it points into, or near */

    struct kernel *kernel; /* NULL unless it is a kernel's launch */
    CUfunction function;   /* its handle, which may have been unloaded since */
    uint64_t replay;       /* a graph launch's: the serial number of the graph's replay */
    union {
        struct {
            uint32_t grid[3], block[3];
            uint32_t shared_bytes;
        };
        struct {
            uint64_t counters; /* if a graph ran with checks between its nodes: where they count, */
            uint32_t round;    /* and to what */
        };
        struct {
            uint64_t address, length; /* 0 for a side that is not linear memory */
        } sides[2];                   /* of a copy or a memset: the source, then the target */
        CUevent event;
    };
};

/* Numbers the operation, places it at this point of the stream, and keeps a copy with all that it
 * points to. */
void log_add(struct operation *operation, struct stream *stream);

/* An allocation or a free gets a serial number, and a place in its stream if it has one. Its record
 * says the rest, so it has no entry. */
uint64_t log_count(struct stream *stream);

/* The driver has refused the launch. */
void log_void_launch(uint64_t id);

/* NULL once the operation has left the log. What it points to may have left sooner, and is then
 * empty. */
const struct operation *log_launch(uint64_t id);

uint64_t log_newest_serial(void);

/* The newest operation with a lower serial number. */
const struct operation *log_before(uint64_t serial);

/* From this serial number on, the log has every operation with all that it points to. */
uint64_t log_oldest_complete(void);

/* The 8 bytes of its arguments at the offset, or 0 if they end before. */
static inline uint64_t operation_word(const struct operation *launch, uint32_t offset)
{
    uint64_t word = 0;
    if (offset + sizeof word <= launch->argument_bytes)
        __builtin_memcpy(&word, launch->arguments + offset, sizeof word);
    return word;
}

bool operation_mentions(const struct operation *operation, const struct allocation *allocation);
