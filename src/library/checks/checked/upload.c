/* Puts a map that is too large for a parameter into device memory, in stream order. */
#include "checks/checked/upload.h"

#include "base/fatal.h"
#include "base/platform.h"

#include <stdlib.h>
#include <string.h>
#include <uthash.h>

/* Up to this size, the driver puts a copy from the host into the stream itself, and does not wait.
 */
#define PIECE_BYTES (32 * KIB)

struct upload {
    uint64_t context_serial;
    CUdeviceptr memory;
    size_t capacity, size;
    void *contents;
};

/* A stream's struct is never freed, and only the holder of its lock comes here for it. */
static struct upload *upload_for(const struct stream *stream)
{
    static struct known {
        const struct stream *stream;
        struct upload upload;
        UT_hash_handle hh;
    } * all;
    struct known *known;
    state_lock();
    HASH_FIND_PTR(all, &stream, known);
    if (!known) {
        known = calloc_or_die(1, sizeof *known);
        known->stream = stream;
        HASH_ADD_PTR(all, stream, known);
    }
    state_unlock();
    return &known->upload;
}

/* Freeing the old memory would wait for the device. It goes with its context. */
static bool make_room(struct upload *upload, const struct context *context, size_t size)
{
    if (upload->context_serial == context->serial && size <= upload->capacity)
        return true;
    free(upload->contents);
    *upload = (struct upload){0};
    size_t capacity = round_up(2 * size, PIECE_BYTES);
    CUstreamCaptureMode mode = driver_relax_capture_mode();
    CUresult result = driver.cuMemAlloc_v2(&upload->memory, capacity);
    driver_restore_capture_mode(mode);
    if (result == CUDA_SUCCESS)
        *upload = (struct upload){context->serial, upload->memory, capacity, 0,
                                  calloc_or_die(capacity, 1)};
    return result == CUDA_SUCCESS;
}

uint64_t upload_map(struct stream *stream, const struct large_map *large)
{
    struct upload *upload = upload_for(stream);
    bool entered = context_enter(stream->context);
    bool is_there = make_room(upload, stream->context, large->bytes);
    if (is_there &&
        (upload->size != large->bytes || memcmp(upload->contents, large->map, large->bytes) != 0)) {
        memcpy(upload->contents, large->map, large->bytes);
        for (size_t at = 0; at < large->bytes && is_there; at += PIECE_BYTES)
            is_there = !driver.cuMemcpyHtoDAsync_v2(upload->memory + at, (char *)large->map + at,
                                                    least(large->bytes - at, PIECE_BYTES),
                                                    stream->key.cu_stream);
        upload->size = is_there ? large->bytes : 0;
    }
    context_leave(entered);
    return is_there ? upload->memory : 0;
}
