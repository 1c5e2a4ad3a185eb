/* Puts a map that is too large for a parameter into device memory.
 *
 * A map is not written again before the launches that use it have finished, but in their stream.
 * Freeing the memory would wait for the device, so it is reused, and goes with its context. */
#include "checks/checked/upload.h"

#include "base/fatal.h"
#include "base/platform.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

/* Up to this size, the driver puts a copy from the host into the stream itself, and does not wait.
 */
#define PIECE_BYTES (32 * KIB)

struct upload {
    const struct context *context;
    uint64_t context_serial;
    const struct stream *stream; /* whose latest map it has, if any */
    struct fence retired;
    CUdeviceptr memory;
    size_t capacity, size;
    struct upload *next;
    char contents[];
};

static struct upload *of_streams, *spare;

static bool is_gone(const struct upload *upload)
{
    return context_is_gone(upload->context, upload->context_serial);
}

static bool suits(const struct upload *upload, const struct context *context, size_t size)
{
    return upload->context == context && !is_gone(upload) && upload->capacity >= size;
}

static struct upload *take_spare(const struct context *context, size_t size)
{
    for (struct upload **link = &spare, *upload; (upload = *link);) {
        if (is_gone(upload)) {
            *link = upload->next;
            free(upload);
        } else if (suits(upload, context, size) && fence_passed(upload->retired)) {
            *link = upload->next;
            return upload;
        } else {
            link = &upload->next;
        }
    }
    return NULL;
}

/* The context is current. */
static struct upload *obtain(const struct context *context, size_t size)
{
    struct upload *upload = take_spare(context, size);
    size_t capacity = (size_t)2 << (63 - __builtin_clzll(size));
    CUdeviceptr memory;
    RELAX_CAPTURE_MODE;
    if (!upload && DRIVER(cuMemAlloc_v2(&memory, capacity)) == CUDA_SUCCESS) {
        upload = calloc_or_die(1, sizeof *upload + capacity);
        *upload = (struct upload){context, context->serial, .memory = memory, .capacity = capacity};
    }
    return upload;
}

static bool holds(const struct upload *upload, const struct large_map *large)
{
    return upload->size == large->bytes && memcmp(upload->contents, large->map, large->bytes) == 0;
}

static bool send(struct upload *upload, const struct large_map *large, const struct stream *stream)
{
    size_t held = upload->size;
    upload->size = 0;
    for (size_t at = 0; at < large->bytes; at += PIECE_BYTES) {
        size_t size = least(large->bytes - at, PIECE_BYTES);
        const char *piece = (const char *)large->map + at;
        if (at + size <= held && memcmp(upload->contents + at, piece, size) == 0)
            continue;
        memcpy(upload->contents + at, piece, size);
        if (DRIVER(cuMemcpyHtoDAsync_v2(upload->memory + at, upload->contents + at, size,
                                        stream->key.cu_stream)))
            return false;
    }
    upload->size = large->bytes;
    return true;
}

uint64_t upload_for_stream(struct stream *stream, const struct large_map *large)
{
    struct upload *upload;
    LL_SEARCH_SCALAR(of_streams, upload, stream, stream);
    if (upload)
        LL_DELETE(of_streams, upload);
    if (upload && !(suits(upload, stream->context, large->bytes) && holds(upload, large))) {
        upload->retired = fence_next(stream);
        LL_PREPEND(spare, upload);
        upload = NULL;
    }
    ENTER_CONTEXT(stream->context);
    upload = upload ?: obtain(stream->context, large->bytes);
    bool is_there = upload && send(upload, large, stream);
    if (upload) {
        upload->stream = stream;
        LL_PREPEND(of_streams, upload);
    }
    return is_there ? upload->memory : 0;
}

uint64_t upload_for_graph(struct upload **kept, struct context *context,
                          const struct large_map *large)
{
    const struct stream *stream = stream_own(context);
    ENTER_CONTEXT(context);
    struct upload *upload = stream ? obtain(context, large->bytes) : NULL;
    RELAX_CAPTURE_MODE;
    bool is_there = upload && send(upload, large, stream) &&
                    !DRIVER(cuStreamSynchronize(stream->key.cu_stream));
    *kept = upload;
    return is_there ? upload->memory : 0;
}

uint64_t upload_reserve(struct upload **kept, struct context *context, size_t size)
{
    ENTER_CONTEXT(context);
    *kept = obtain(context, size);
    if (*kept)
        (*kept)->size = 0;
    return *kept ? (*kept)->memory : 0;
}

bool upload_again(struct upload *kept, const struct stream *stream, const struct large_map *large)
{
    ENTER_CONTEXT(stream->context);
    return suits(kept, stream->context, large->bytes) && send(kept, large, stream);
}

void upload_retire(struct upload **kept, struct fence after)
{
    if (!*kept)
        return;
    (*kept)->retired = after;
    LL_PREPEND(spare, *kept);
    *kept = NULL;
}
