/* Makes the pointers among a saved launch's arguments and data point to the replay's buffers. */
#include "replay/relocate.h"

#include <string.h>
#include <sys/param.h>

/* 0 inside the buffer, and 1 directly beside it. */
static uint64_t distance(const struct saved_buffer *buffer, uint64_t address)
{
    if (address < buffer->address)
        return buffer->address - address;
    uint64_t offset = address - buffer->address;
    return offset < buffer->size ? 0 : offset - buffer->size + 1;
}

/* A declared sub-allocation comes before the pool around it. */
static uint64_t move(const struct saved_launch *launch, const uint64_t *copies, uint64_t address,
                     uint64_t reach)
{
    const struct saved_buffer *nearest = launch->buffers;
    for (const struct saved_buffer *buffer = nearest + 1;
         buffer < launch->buffers + launch->buffer_count; buffer++) {
        uint64_t away = distance(buffer, address), best = distance(nearest, address);
        if (away < best || (away == best && buffer->size < nearest->size))
            nearest = buffer;
    }
    if (distance(nearest, address) > reach)
        return address;
    return address - nearest->address + copies[nearest - launch->buffers];
}

void relocate(const struct saved_launch *launch, const uint64_t *copies, void *bytes, size_t size,
              uint64_t reach)
{
    uint64_t lowest = UINT64_MAX, highest = 0, word;
    for (size_t i = 0; i < launch->buffer_count; i++) {
        const struct saved_buffer *buffer = &launch->buffers[i];
        lowest = MIN(lowest, buffer->address - MIN(buffer->address, reach));
        highest = MAX(highest, buffer->address + buffer->size + reach);
    }
    for (size_t offset = 0; offset + sizeof word <= size; offset += sizeof word) {
        memcpy(&word, (char *)bytes + offset, sizeof word);
        if (word < lowest || word > highest)
            continue;
        word = move(launch, copies, word, reach);
        memcpy((char *)bytes + offset, &word, sizeof word);
    }
}
