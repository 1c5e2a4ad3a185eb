/* Describes a launch for the log. */
#include "evidence/arguments.h"

#include "base/platform.h"

#include <string.h>

struct launch_call arguments_of_config(const char *api, CUfunction function,
                                       const CUlaunchConfig *config, void **parameters,
                                       void **extra)
{
    struct launch_call call = LAUNCH_CALL_OF(api, function, config, parameters, extra);
    call.attributes = config->attrs;
    call.attribute_count = config->attrs ? config->numAttrs : 0;
    return call;
}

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

static void copy_arguments(struct operation *launch, const struct launch_call *call)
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
        const void *value = call->parameters[i];
        /* Most are pointers, and a copy of a known size needs no call. */
        if (value && place.size == sizeof(uint64_t))
            memcpy(launch->arguments + place.offset, value, sizeof(uint64_t));
        else if (value)
            memcpy(launch->arguments + place.offset, value, place.size);
    }
}

/* Any aligned word may be a pointer, inside a struct too. */
static void find_buffers(struct operation *launch, const struct pooled_list *captured)
{
    struct heap_reach reach = heap_reach();
    const unsigned char *arguments = launch->arguments;
    uint32_t found = 0;
    for (size_t i = 0, count = launch->argument_bytes / 8; i < count; i++) {
        uint64_t word;
        memcpy(&word, arguments + 8 * i, sizeof word);
        if (!heap_may_hold(reach, word))
            continue;
        struct allocation *allocation =
            captured ? pooled_list_find(captured, word) : heap_find_innermost(word);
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
        launch->buffers[launch->buffer_count++] = allocation;
    }
}

void arguments_describe(struct operation *launch, const struct launch_call *call,
                        struct kernel *kernel, void *space)
{
    *launch = (struct operation){
        .kind = OPERATION_LAUNCH,
        .api = call->api,
        .kernel = kernel,
        .function = call->function,
        .shared_bytes = call->shared_bytes,
        .attributes = call->attributes,
        .attribute_count = (uint8_t)least(call->attribute_count, OPERATION_ATTRIBUTE_LIMIT),
        .arguments = space,
        .buffers = (struct allocation **)space + arguments_words(kernel) / 2,
    };
    memcpy(launch->grid, call->grid, sizeof launch->grid);
    memcpy(launch->block, call->block, sizeof launch->block);
    copy_arguments(launch, call);
    find_buffers(launch, call->captured);
}
