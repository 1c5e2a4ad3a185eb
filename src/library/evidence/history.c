/* The recent launches and their arguments, in memory of a fixed size. */
#include "evidence/history.h"

#include "base/platform.h"
#include "heap/block.h"
#include "model/busy.h"

#include <string.h>

/* A stream queues about 1,000 launches before the driver makes the host wait. */
enum { HISTORY_LENGTH = 1 << 14, STORAGE_BYTES = 1 << 22 };

#define LOWEST_POINTER (64 * KIB)

static struct launch launches[HISTORY_LENGTH];
static _Alignas(8) unsigned char storage[STORAGE_BYTES];
static uint64_t stored;

static const void *packed_arguments(void **extra, uint32_t *size)
{
    const void *buffer = NULL;
    size_t given = 0;
    for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[1])
            given = *(const size_t *)extra[1];
    }
    *size = buffer ? (uint32_t)least(*size, given) : 0;
    return buffer;
}

static void copy_arguments(struct launch *launch, const struct launch_call *call)
{
    const struct kernel *kernel = launch->kernel;
    memset(launch->arguments, 0, round_up(kernel->parameter_bytes, 8));
    launch->argument_bytes = kernel->parameter_bytes;
    if (!call->parameters) {
        const void *packed = packed_arguments(call->extra, &launch->argument_bytes);
        if (packed)
            memcpy(launch->arguments, packed, launch->argument_bytes);
        return;
    }
    for (uint32_t i = 0; i < kernel->parameter_count; i++) {
        struct record_parameter place = kernel->parameters[i];
        if (call->parameters[i])
            memcpy(launch->arguments + place.offset, call->parameters[i], place.size);
    }
}

/* Any aligned word may be a pointer, inside a struct too. */
static void find_buffers(struct launch *launch)
{
    static unsigned address_bits;
    if (!address_bits)
        address_bits = processor_address_bits();
    uint32_t found = 0;
    for (uint32_t offset = 0; offset + 8 <= launch->argument_bytes; offset += 8) {
        uint64_t word;
        memcpy(&word, launch->arguments + offset, sizeof word);
        if (word < LOWEST_POINTER || word >> address_bits)
            continue;
        struct allocation *allocation = shadow_find_innermost(word);
        prefetch(allocation, offsetof(struct allocation, device));
        if (allocation)
            launch->buffers[found++] = allocation;
    }

    /* A second pass, so that the records come from memory together. */
    static uint64_t descriptions;
    descriptions++;
    for (uint32_t i = 0; i < found; i++) {
        struct allocation *allocation = launch->buffers[i];
        if (allocation->mentioned == descriptions)
            continue;
        allocation->mentioned = descriptions;
        if (launch->buffer_count < LAUNCH_FIRST_BUFFERS)
            prefetch(allocation->block, BLOCK_LAUNCH_BYTES);
        launch->buffers[launch->buffer_count++] = allocation;
    }
}

void history_describe(struct launch *launch, const struct launch_call *call, struct kernel *kernel,
                      void *space)
{
    *launch = (struct launch){
        .api = call->api,
        .kernel = kernel,
        .shared_bytes = call->shared_bytes,
        .arguments = space,
        .buffers = (struct allocation **)space + history_words(kernel) / 2,
    };
    memcpy(launch->grid, call->grid, sizeof launch->grid);
    memcpy(launch->block, call->block, sizeof launch->block);
    copy_arguments(launch, call);
    find_buffers(launch);
}

static void *store(const void *bytes, size_t size)
{
    void *place = storage + stored % STORAGE_BYTES;
    stored += round_up(size, 8);
    return size ? memcpy(place, bytes, size) : place;
}

static void keep(const struct launch *launch)
{
    size_t buffer_bytes = launch->buffer_count * sizeof *launch->buffers;
    if (stored % STORAGE_BYTES + round_up(launch->argument_bytes, 8) + buffer_bytes > STORAGE_BYTES)
        stored = round_up(stored, STORAGE_BYTES);
    struct launch *kept = &launches[launch->id % HISTORY_LENGTH];
    *kept = *launch;
    kept->position = stored;
    kept->arguments = store(launch->arguments, launch->argument_bytes);
    kept->buffers = store(launch->buffers, buffer_bytes);
}

void history_add(struct launch *launch, struct stream *stream)
{
    launch->id = ++state.clock;
    launch->fence = busy_add_work(stream);
    launch->stream_id = stream->stream_id;
    if (stream->unchecked++ == 0)
        stream->first_unchecked = launch->id;
    keep(launch);
    prefetch(&launches[(launch->id + 1) % HISTORY_LENGTH], sizeof *launch);
    prefetch(storage + least(stored % STORAGE_BYTES, STORAGE_BYTES - KIB), KIB);
}

void history_void(uint64_t id)
{
    if (launches[id % HISTORY_LENGTH].id == id)
        launches[id % HISTORY_LENGTH].fence = (struct fence){0};
}

const struct launch *history_get(uint64_t id)
{
    struct launch *launch = &launches[id % HISTORY_LENGTH];
    if (id == 0 || launch->id != id)
        return NULL;
    if (stored - launch->position > STORAGE_BYTES)
        launch->argument_bytes = launch->buffer_count = 0;
    return launch;
}

bool launch_mentions(const struct launch *launch, const struct allocation *allocation)
{
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        if (launch->buffers[i] == allocation)
            return true;
    }
    return false;
}
