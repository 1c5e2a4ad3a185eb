/* Makes a saved launch of the guilty one. */
#include "explain/capture.h"

#include "explain/client.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LISTED_BUFFERS = 8 };

/* With --guard=auto, the buffer's address shows which edge it had. */
static bool front_is_guarded(const struct diagnosis *diagnosis, const struct options *options)
{
    const struct record_allocation *buffer = diagnosis->owner ? &diagnosis->owner->raw : NULL;
    if (options->guard != GUARD_AUTO || !buffer)
        return options->guard == GUARD_FRONT;
    return buffer->protection == PROTECTION_GUARD && buffer->address % GPU_PAGE == 0 &&
           buffer->size % GPU_PAGE != 0;
}

const char *capture_begin(struct saved_launch *launch, const struct inputs *inputs,
                          const struct options *options)
{
    const struct incident *incident = inputs->diagnosis->incident;
    const struct launch *guilty = inputs->diagnosis->launch;
    /* Any other kernel may be from one of NVIDIA's libraries, which are never rewritten. */
    bool by_copy = incident->raw.type == INCIDENT_ACCESS && !options->thorough;
    *launch = (struct saved_launch){
        .kernel = guilty->name,
        .shared_bytes = guilty->raw.shared_bytes,
        .stack_bytes = incident->raw.type == INCIDENT_FAULT ? (uint32_t)incident->raw.limit : 0,
        .device = (uint32_t)inputs->device,
        .cooperative = guilty->raw.flags & LAUNCH_COOPERATIVE,
        .arguments = (unsigned char *)guilty->bytes,
        .argument_bytes = guilty->size,
        .buffers = xcalloc(inputs->count + 1, sizeof *launch->buffers),
        .buffer_count = inputs->count,
        .options =
            json_pack("{ss ss ss so so}", "rewrite", by_copy ? "on" : "off", "thorough",
                      incident->raw.type == INCIDENT_ACCESS && !by_copy ? "yes" : "no", "guard",
                      front_is_guarded(inputs->diagnosis, options) ? "front" : "end", "align",
                      json_sprintf("%" PRIu64, options->align), "slack",
                      json_sprintf("%" PRIu64, options->slack)),
        .missing = json_array(),
    };
    memcpy(launch->grid, guilty->raw.grid, sizeof launch->grid);
    memcpy(launch->block, guilty->raw.block, sizeof launch->block);
    memcpy(launch->cluster, guilty->raw.cluster, sizeof launch->cluster);
    for (size_t i = 0; i < inputs->count; i++) {
        const struct input *input = &inputs->list[i];
        launch->buffers[i] = (struct saved_buffer){
            .address = input->raw.address, .size = input->raw.size, .freed = input->freed};
    }
    if (!launch->block[0] || !*launch->kernel)
        return "its shape or its kernel's name is not known";
    launch->code = client_code((uint32_t)(guilty - incident->launches), &launch->code_size);
    return launch->code ? NULL : "the kernel's code was unloaded, or was not kept";
}

void capture_release(struct saved_launch *launch)
{
    free(launch->buffers);
    free(launch->code);
    json_decref(launch->options);
    json_decref(launch->missing);
}

static bool read_memory(void *memory, uint64_t offset, void *bytes, size_t size)
{
    memcpy(bytes, (const char *)memory + offset, size);
    return true;
}

bool capture_write_bytes(const char *directory, struct saved_launch *launch, size_t index,
                         const void *bytes)
{
    return saved_write_buffer(directory, launch, index, read_memory, (void *)bytes);
}

bool capture_write_inputs(const char *directory, struct saved_launch *launch,
                          const struct inputs *inputs)
{
    bool written = saved_write_code(directory, launch);
    for (size_t i = 0; written && i < inputs->count; i++) {
        if (inputs->list[i].bytes)
            written = capture_write_bytes(directory, launch, i, inputs->list[i].bytes);
    }
    return written;
}

static void list_missing(struct saved_launch *launch, const struct input *input, const char *why)
{
    if (json_array_size(launch->missing) < LISTED_BUFFERS)
        text_add(launch->missing, "The %s-byte buffer at 0x%" PRIx64 " is replayed as zeros: %s.",
                 NUMBER(input->raw.size), input->raw.address, why);
    else if (json_array_size(launch->missing) == LISTED_BUFFERS)
        text_add(launch->missing, "Further buffers are replayed as zeros too.");
}

/* Streams a buffer that was too large to read whole, if there is `*room` for it. */
static bool write_large(const char *directory, struct saved_launch *launch,
                        const struct inputs *inputs, size_t index, uint64_t *room)
{
    const struct input *input = &inputs->list[index];
    struct client_buffer source;
    bool written = true;
    if (input->raw.size > *room) {
        list_missing(launch, input, "a saved launch holds at most 4 GiB");
        return true;
    }
    if (client_open(&source, &input->raw, inputs->device)) {
        written = saved_write_buffer(directory, launch, index, client_read, &source);
        *room -= input->raw.size;
    } else {
        list_missing(launch, input, "its memory could not be read");
    }
    client_close(&source);
    return written;
}

bool capture_write_all(const char *directory, struct saved_launch *launch,
                       const struct inputs *inputs)
{
    uint64_t room = SAVED_DATA_LIMIT;
    for (size_t i = 0; i < inputs->count; i++)
        room -= inputs->list[i].bytes ? inputs->list[i].raw.size : 0;
    bool written = capture_write_inputs(directory, launch, inputs);
    for (size_t i = 0; written && i < inputs->count; i++) {
        if (!inputs->list[i].bytes && !inputs->list[i].freed)
            written = write_large(directory, launch, inputs, i, &room);
    }
    if (inputs->cut)
        text_add(launch->missing, "Only %s of the buffers that the launch can reach were saved.",
                 NUMBER(SAVED_BUFFER_LIMIT));
    return written && saved_write_manifest(directory, launch);
}
