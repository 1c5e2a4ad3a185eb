/* The buffers that the guilty launch can reach, and the contents of those that are small enough. */
#include "explain/inputs.h"

#include "explain/client.h"
#include "replay/saved.h"

#include <stdlib.h>
#include <string.h>

/* The process's live allocations, by address. */
struct directory {
    struct record_allocation *list;
    size_t count;
};

static void add(struct inputs *inputs, const struct record_allocation *raw,
                const struct argument *argument)
{
    for (size_t i = 0; i < inputs->count; i++) {
        if (inputs->list[i].raw.id == raw->id)
            return;
    }
    bool freed = buffers_was_freed(&(struct allocation){.raw = *raw}, inputs->diagnosis->launch);
    if (inputs->count == SAVED_BUFFER_LIMIT)
        inputs->cut = true;
    else if (raw->size)
        inputs->list[inputs->count++] =
            (struct input){.raw = *raw, .argument = argument, .freed = freed};
}

/* Of two that start together, the one inside the other comes last. */
static int by_address(const void *left, const void *right)
{
    const struct record_allocation *a = left, *b = right;
    return a->address != b->address ? (a->address > b->address) - (a->address < b->address)
                                    : (a->size < b->size) - (a->size > b->size);
}

static const struct record_allocation *look_up(struct directory directory, uint64_t address)
{
    if (!directory.list || !directory.count || address < directory.list[0].address)
        return NULL;
    size_t low = 0, high = directory.count - 1;
    while (low < high) {
        size_t middle = high - (high - low) / 2;
        if (directory.list[middle].address <= address)
            low = middle;
        else
            high = middle - 1;
    }
    const struct record_allocation *found = &directory.list[low];
    return address - found->address <= found->size ? found : NULL;
}

static void follow_pointers(struct inputs *inputs, struct input *input, struct directory directory)
{
    const struct diagnosis *diagnosis = inputs->diagnosis;
    const struct record_allocation *last = NULL;
    uint64_t word;
    for (uint64_t offset = 0; offset + sizeof word <= input->raw.size; offset += sizeof word) {
        memcpy(&word, input->bytes + offset, sizeof word);
        const struct record_allocation *target =
            word >> diagnosis->address_bits ? NULL : look_up(directory, word);
        if (!target || target == last || target->born >= diagnosis->launch->raw.id)
            continue;
        input->holds_pointers = true;
        add(inputs, last = target, NULL);
    }
}

static struct input *smallest_untried(const struct inputs *inputs)
{
    struct input *smallest = NULL;
    for (struct input *input = inputs->list; input < inputs->list + inputs->count; input++) {
        if (!input->tried && !input->freed && (!smallest || input->raw.size < smallest->raw.size))
            smallest = input;
    }
    return smallest;
}

static bool read_input(struct input *input, int device)
{
    struct client_buffer source;
    input->bytes = xmalloc(input->raw.size);
    if (client_open(&source, &input->raw, device) &&
        client_read(&source, 0, input->bytes, input->raw.size)) {
        input->canary = source.place.canary;
        input->fill = source.place.fill;
    } else {
        free(input->bytes);
        input->bytes = NULL;
    }
    client_close(&source);
    return input->bytes != NULL;
}

void inputs_gather(struct inputs *inputs, const struct diagnosis *diagnosis, int device)
{
    *inputs = (struct inputs){.diagnosis = diagnosis,
                              .device = device,
                              .list = xcalloc(SAVED_BUFFER_LIMIT, sizeof *inputs->list)};
    if (diagnosis->owner)
        add(inputs, &diagnosis->owner->raw, owner_argument(diagnosis, diagnosis->owner));
    for (size_t i = 0; i < diagnosis->argument_count; i++) {
        const struct argument *argument = &diagnosis->arguments[i];
        if (argument->buffer)
            add(inputs, &argument->buffer->raw, argument);
    }

    struct directory directory;
    directory.list = client_allocations(&directory.count);
    if (directory.list)
        qsort(directory.list, directory.count, sizeof *directory.list, by_address);
    uint64_t room = INPUTS_READ_LIMIT;
    for (struct input *input; (input = smallest_untried(inputs));) {
        if (input->raw.size > INPUT_READ_LIMIT || input->raw.size > room)
            break;
        input->tried = true;
        if (read_input(input, device)) {
            room -= input->raw.size;
            follow_pointers(inputs, input, directory);
        }
    }
    free(directory.list);
}

bool inputs_unwritten(const struct input *input, uint64_t offset, unsigned size)
{
    return input->fill && memcmp(input->bytes + offset, &input->fill, size) == 0;
}

void inputs_release(struct inputs *inputs)
{
    for (size_t i = 0; i < inputs->count; i++)
        free(inputs->list[i].bytes);
    free(inputs->list);
}
