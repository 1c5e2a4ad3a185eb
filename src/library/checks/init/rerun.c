/* Shows whether what a launch finds in shared memory makes a difference. */
#include "checks/init/rerun.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "checks/checked/constants.h"
#include "checks/checked/roles.h"
#include "checks/checked/watch.h"
#include "evidence/copy_records.h"
#include "evidence/ordering.h"

#include <stdlib.h>
#include <string.h>

enum { PIECE_WORDS = 1 << 17 };

/* The launch, with copies in the place of the buffers that it writes. */
struct rerun {
    const struct operation *original;
    struct operation launch;
    const struct copy *copy;
    const struct stream *stream;
    uint32_t round;
};

static bool is_copied(const struct rerun *rerun, uint32_t index)
{
    return rerun->launch.buffers[index] != rerun->original->buffers[index];
}

/* Its bounds hold the kernel, should its own results lead it astray. */
static bool replace(struct rerun *rerun, uint32_t index)
{
    struct context *context = rerun->stream->context;
    const struct allocation *old = rerun->original->buffers[index];
    uint64_t address = heap_allocate(&(struct heap_request){
        old->facts.size, .kind = ALLOCATION_DEVICE, .context = context, .device = context->device});
    if (!address)
        return false;
    allocation_uncount(rerun->launch.buffers[index] = heap_find(address));
    for (uint32_t at = 0; at + sizeof address <= rerun->launch.argument_bytes; at += 8) {
        uint64_t offset = operation_word(rerun->original, at) - old->facts.address;
        if (offset <= old->facts.size)
            memcpy(rerun->launch.arguments + at, &(uint64_t){address + offset}, sizeof address);
    }
    return true;
}

static CUresult launch_with(const struct rerun *rerun, uint32_t fill)
{
    const struct operation *launch = &rerun->launch;
    CUstream cu_stream = rerun->stream->key.cu_stream;
    CUresult result = CUDA_SUCCESS;
    for (uint32_t i = 0; i < launch->buffer_count && !result; i++) {
        if (is_copied(rerun, i))
            result = DRIVER(cuMemcpyDtoDAsync_v2(launch->buffers[i]->facts.address,
                                                 rerun->original->buffers[i]->facts.address,
                                                 launch->buffers[i]->facts.size, cu_stream));
    }
    struct copy_header *added = calloc_or_die(1, rerun->copy->facts.parameter_bytes);
    void *parameters[launch->kernel->parameter_count + 1];
    added_list_parameters(parameters, launch->kernel, launch->arguments, added);
    added_describe(added, rerun->copy, launch, rerun->round);
    watch_describe(added, rerun->copy, launch, &(struct watch){.flags = COPY_WATCH_SHARED},
                   &(struct large_map){0});
    added->ticket = RERUN_TICKET;
    added->never_skip = false;
    added->shared_fill = fill;
    result = result
                 ?: DRIVER(cuLaunchKernel(rerun->copy->function, launch->grid[0], launch->grid[1],
                                          launch->grid[2], launch->block[0], launch->block[1],
                                          launch->block[2], launch->shared_bytes, cu_stream,
                                          parameters, NULL));
    free(added);
    return result;
}

/* A hash of the results, or 0. */
static uint64_t run(const struct rerun *rerun, uint32_t fill)
{
    CUstream cu_stream = rerun->stream->key.cu_stream;
    uint64_t *piece = calloc_or_die(PIECE_WORDS, sizeof *piece), hash = 0;
    CUresult result = launch_with(rerun, fill);
    for (uint32_t i = 0; i < rerun->launch.buffer_count; i++) {
        const struct record_allocation *facts = &rerun->launch.buffers[i]->facts;
        for (uint64_t at = 0, size; is_copied(rerun, i) && at < facts->size && !result;
             at += size) {
            size = least(facts->size - at, PIECE_WORDS * sizeof *piece);
            result = DRIVER(cuMemcpyDtoHAsync_v2(piece, facts->address + at, size, cu_stream))
                         ?: DRIVER(cuStreamSynchronize(cu_stream));
            for (uint64_t word = 0; word * sizeof *piece < size; word++)
                hash = hash_mix(hash, piece[word]);
        }
    }
    free(piece);
    return DRIVER(cuStreamSynchronize(cu_stream)) || result ? 0 : hash | 1;
}

/* All that it writes has to be among its arguments, and it must not wait for anything. */
static bool can_rerun(const struct copy *copy, const struct operation *launch)
{
    bool can = copy->facts.fills_shared && ordering_is_by_barriers(copy->enrolled.code) &&
               launch->argument_bytes == launch->kernel->parameter_bytes;
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        const struct allocation *buffer = launch->buffers[i];
        can &= allocation_live(buffer) || buffer->facts.is_pooled;
    }
    return can && !streams_wait_for_host();
}

bool rerun_is_unaffected(const struct operation *launch, struct context *context, uint32_t round)
{
    static const uint32_t others[] = {0, 0x7e7e7e7e}; /* the pattern is negative, and a NaN */
    const struct copy *copy = roles_copy(launch, context, true);
    struct roles roles = roles_of(launch, copy);
    struct rerun rerun = {launch, *launch, copy, stream_own(context), round};
    if (roles.writes_elsewhere || !rerun.stream || !context_alive(context) ||
        !can_rerun(copy, launch))
        return false;
    uint64_t arguments[launch->argument_bytes / 8 + 1];
    struct allocation *buffers[launch->buffer_count + 1];
    rerun.launch.arguments = memcpy(arguments, launch->arguments, launch->argument_bytes);
    rerun.launch.buffers =
        memcpy(buffers, launch->buffers, launch->buffer_count * sizeof(struct allocation *));
    ENTER_CONTEXT(context);
    RELAX_CAPTURE_MODE;
    bool is_same = constants_bring(&rerun.copy->constants, rerun.stream);
    for (uint32_t i = 0; is_same && i < launch->buffer_count; i++)
        is_same = !(roles.writes & roles_bit(i)) || replace(&rerun, i);
    uint64_t hash = is_same ? run(&rerun, ACCESS_UNWRITTEN_WORD) : 0;
    for (size_t i = 0; i < LENGTH(others); i++)
        is_same = is_same && hash && run(&rerun, others[i]) == hash;
    for (uint32_t i = 0; i < launch->buffer_count; i++) {
        if (is_copied(&rerun, i))
            heap_free(buffers[i], (struct fence){0}, ALLOCATION_FREED, 0);
    }
    return is_same;
}
