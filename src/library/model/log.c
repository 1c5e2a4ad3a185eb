/* The operation log: what the program has lately asked of the GPU. */
#include "model/log.h"

#include "base/platform.h"
#include "base/state.h"
#include "model/busy.h"
#include "model/order.h"

#include <string.h>

enum { STORAGE_BYTES = 1 << 22 };

/* With one ring for all, copies and events would push out launches that are still running. */
static LARGE_TABLE struct ring {
    uint64_t count, stored;
    struct operation operations[LOG_LENGTH];
    unsigned char storage[STORAGE_BYTES];
} launches, others;

static uint64_t newest_serial;

static void *store(struct ring *ring, const void *bytes, size_t size)
{
    void *place = ring->storage + ring->stored % STORAGE_BYTES;
    ring->stored += round_up(size, 8);
    return size ? memcpy(place, bytes, size) : place;
}

static void keep(struct ring *ring, const struct operation *operation)
{
    size_t buffer_bytes = operation->buffer_count * sizeof *operation->buffers;
    size_t attribute_bytes = operation->attribute_count * sizeof *operation->attributes;
    size_t view_bytes = operation->view_count * sizeof *operation->views;
    size_t bytes =
        round_up(operation->argument_bytes, 8) + buffer_bytes + attribute_bytes + view_bytes;
    if (ring->stored % STORAGE_BYTES + bytes > STORAGE_BYTES)
        ring->stored = round_up(ring->stored, STORAGE_BYTES);
    struct operation *kept = &ring->operations[++ring->count % LOG_LENGTH];
    *kept = *operation;
    kept->position = ring->stored;
    kept->attributes = store(ring, operation->attributes, attribute_bytes);
    kept->views = store(ring, operation->views, view_bytes);
    kept->arguments = store(ring, operation->arguments, operation->argument_bytes);
    kept->buffers = store(ring, operation->buffers, buffer_bytes);
    prefetch(&ring->operations[(ring->count + 1) % LOG_LENGTH], sizeof *kept);
    prefetch(ring->storage + least(ring->stored % STORAGE_BYTES, STORAGE_BYTES - KIB),
             least(bytes, KIB));
}

uint64_t log_newest_serial(void)
{
    return newest_serial;
}

uint64_t log_count(struct stream *stream)
{
    state_assert_locked();
    newest_serial++;
    if (stream)
        order_add(stream, newest_serial);
    return newest_serial;
}

void log_add(struct operation *operation, struct stream *stream)
{
    bool is_launch = operation->kind <= OPERATION_GRAPH_LAUNCH;
    state.clock += is_launch;
    operation->id = state.clock;
    operation->serial = log_count(stream);
    operation->fence = is_launch ? busy_add_work(stream) : (struct fence){stream, 0};
    if (is_launch)
        atomic_store_explicit(&stream->last_launch, operation->fence.marker, memory_order_relaxed);
    operation->stream_id = stream->stream_id;
    operation->awaited = order_newest_awaited(stream);
    stream->ends_with = operation->kernel ? operation->id : 0;
    if (operation->kernel)
        operation->kernel->needed_until = state.clock + LOG_LENGTH;
    keep(is_launch ? &launches : &others, operation);
}

static struct operation *get(struct ring *ring, uint64_t number)
{
    if (number == 0 || number > ring->count || ring->count - number >= LOG_LENGTH)
        return NULL;
    struct operation *operation = &ring->operations[number % LOG_LENGTH];
    if (ring->stored - operation->position > STORAGE_BYTES)
        operation->argument_bytes = operation->buffer_count = operation->attribute_count =
            operation->view_count = 0;
    return operation;
}

void log_void_launch(uint64_t id)
{
    struct operation *launch = get(&launches, id);
    if (launch)
        launch->fence = (struct fence){0};
}

const struct operation *log_launch(uint64_t id)
{
    return get(&launches, id);
}

static const struct operation *newest_before(struct ring *ring, uint64_t serial)
{
    uint64_t low = ring->count - least(ring->count, LOG_LENGTH), high = ring->count;
    while (low < high) {
        uint64_t middle = high - (high - low) / 2;
        if (ring->operations[middle % LOG_LENGTH].serial < serial)
            low = middle;
        else
            high = middle - 1;
    }
    return get(ring, low);
}

const struct operation *log_before(uint64_t serial)
{
    const struct operation *launch = newest_before(&launches, serial);
    const struct operation *other = newest_before(&others, serial);
    return !launch || (other && other->serial > launch->serial) ? other : launch;
}

/* One more than the serial number of the newest operation that the ring may have lost. */
static uint64_t complete_from(const struct ring *ring)
{
    uint64_t low = ring->count - least(ring->count, LOG_LENGTH) + 1, high = ring->count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (ring->stored - ring->operations[middle % LOG_LENGTH].position > STORAGE_BYTES)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 1 ? ring->operations[low % LOG_LENGTH].serial : 1;
}

uint64_t log_oldest_complete(void)
{
    return most(complete_from(&launches), complete_from(&others));
}

bool operation_mentions(const struct operation *operation, const struct allocation *allocation)
{
    for (uint32_t i = 0; i < operation->buffer_count; i++) {
        if (operation->buffers[i] == allocation)
            return true;
    }
    return false;
}
