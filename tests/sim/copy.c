/* Copies and memsets. Each is brought to its most general form, 3D or 2D. Arrays do not exist. */
#include "sim.h"

/* One end of a copy. */
struct side {
    CUmemorytype type;
    uintptr_t start;
    size_t pitch, layer;
};

#define SIDE(copy, end)                                                                            \
    side_at((copy)->end##MemoryType, (copy)->end##Host, (copy)->end##Device, (copy)->end##Pitch,   \
            (copy)->end##Height,                                                                   \
            (size_t[]){(copy)->end##XInBytes, (copy)->end##Y, (copy)->end##Z})

static struct side side_at(CUmemorytype type, const void *host, CUdeviceptr device, size_t pitch,
                           size_t height, const size_t origin[3])
{
    uintptr_t base = type == CU_MEMORYTYPE_HOST ? (uintptr_t)host : device;
    size_t layer = pitch * height;
    return (struct side){type, base + origin[0] + origin[1] * pitch + origin[2] * layer, pitch,
                         layer};
}

/* A range may run on from one mapping into the next, but not out of any other allocation. */
static CUresult check_range(uintptr_t start, size_t size)
{
    const struct region *region = region_find(start);
    while (region && start + size > region->start + region->size)
        region = region->kind == MAPPING ? region_find(region->start + region->size) : NULL;
    return REQUIRE(region && start + size > start, INVALID_VALUE);
}

/* Unlike cuMemAlloc memory, mapped and pool memory can be used only by a device with access. */
static CUresult check_access(uintptr_t start, CUcontext user)
{
    const struct region *region = region_find(start);
    bool restricted = user && region && (region->kind == MAPPING || region->kind == POOLED) &&
                      region->device != user->device;
    return REQUIRE(!restricted || region_allows(region, user, false), INVALID_VALUE);
}

static bool is_pageable(struct side side)
{
    return side.type != CU_MEMORYTYPE_DEVICE && !region_find(side.start) &&
           !mapping_is_reserved(side.start);
}

static bool is_host(struct side side)
{
    return is_pageable(side) || region_is_host(region_find(side.start));
}

static CUresult check_side(struct side side, const CUDA_MEMCPY3D *copy)
{
    if (side.type == CU_MEMORYTYPE_ARRAY || !side.start ||
        (copy->Height > 1 && side.pitch < copy->WidthInBytes))
        return CUDA_ERROR_INVALID_VALUE;
    size_t span = (copy->Depth - 1) * side.layer + (copy->Height - 1) * side.pitch;
    return is_pageable(side) ? CUDA_SUCCESS : check_range(side.start, span + copy->WidthInBytes);
}

CUresult copy_check(const CUDA_MEMCPY3D *copy, CUcontext user)
{
    return check_side(SIDE(copy, src), copy) ?: check_side(SIDE(copy, dst), copy)
        ?: check_access(SIDE(copy, src).start, user) ?: check_access(SIDE(copy, dst).start, user);
}

void copy_run(const struct work *work)
{
    const CUDA_MEMCPY3D *copy = &work->copy;
    struct side from = SIDE(copy, src), to = SIDE(copy, dst);
    if (work->is_staged)
        from.start = (uintptr_t)work->staged;
    for (size_t z = 0; z < copy->Depth; z++) {
        for (size_t y = 0; y < copy->Height; y++)
            memmove((void *)(to.start + z * to.layer + y * to.pitch),
                    (void *)(from.start + z * from.layer + y * from.pitch), copy->WidthInBytes);
    }
}

/* The real driver orders such a copy with all the work of both devices. Here the host waits. */
static void drain_if_between_devices(struct side from, struct side to)
{
    const struct region *source = region_find(from.start), *target = region_find(to.start);
    if (!source || !target || region_is_host(source) || region_is_host(target) ||
        source->device == target->device)
        return;
    CUdevice second = target->device;
    context_drain_device(source->device);
    context_drain_device(second);
}

/* Every call waits if pageable memory is involved, and a blocking one if any host memory is. But a
 * small blocking upload returns once the driver has taken its bytes. */
static CUresult copy_3d(const CUDA_MEMCPY3D *copy, CUstream stream, bool blocking)
{
    CUresult error = stream_find(&stream);
    if (error || !copy->WidthInBytes || !copy->Height || !copy->Depth)
        return error;
    bool by_peer_call = copy->reserved0 != NULL;
    if (by_peer_call && stream->capture)
        return capture_refuse_wait(stream);
    if ((error = copy_check(copy, by_peer_call ? NULL : stream->context)))
        return error;
    bool (*makes_wait)(struct side) = blocking ? is_host : is_pageable;
    struct side from = SIDE(copy, src), to = SIDE(copy, dst);
    bool wait = makes_wait(from) || makes_wait(to);
    struct work work = {CU_GRAPH_NODE_TYPE_MEMCPY, .copy = *copy};
    work.is_staged = blocking && is_pageable(from) && !is_host(to) && copy->Height == 1 &&
                     copy->Depth == 1 && copy->WidthInBytes <= sizeof work.staged;
    if (work.is_staged)
        memcpy(work.staged, (void *)from.start, copy->WidthInBytes);
    if (blocking)
        drain_if_between_devices(from, to);
    error = stream_submit(stream, &work);
    if (blocking)
        drain_if_between_devices(from, to);
    return error
               ?: wait && !work.is_staged && !stream->capture ? stream_synchronize(stream)
                                                              : CUDA_SUCCESS;
}

#define END_2D(copy, end)                                                                          \
    .end##XInBytes = (copy)->end##XInBytes, .end##Y = (copy)->end##Y,                              \
    .end##MemoryType = (copy)->end##MemoryType, .end##Host = (copy)->end##Host,                    \
    .end##Device = (copy)->end##Device, .end##Pitch = (copy)->end##Pitch

static CUresult copy_2d(const CUDA_MEMCPY2D *copy, CUstream stream, bool blocking)
{
    CUDA_MEMCPY3D general = {END_2D(copy, src), END_2D(copy, dst),
                             .WidthInBytes = copy->WidthInBytes, .Height = copy->Height,
                             .Depth = 1};
    return copy_3d(&general, stream, blocking);
}

static CUresult check_owner(uintptr_t start, CUcontext named)
{
    const struct region *region = region_find(start);
    return REQUIRE(!region || region_is_host(region) || region->device == named->device,
                   INVALID_VALUE);
}

/* The two structs differ only in that this one has contexts in the reserved fields. */
static CUresult copy_3d_peer(const CUDA_MEMCPY3D_PEER *copy, CUstream stream, bool blocking)
{
    CUDA_MEMCPY3D general;
    _Static_assert(sizeof general == sizeof *copy, "same layout");
    memcpy(&general, copy, sizeof general);
    return REQUIRE(copy->srcContext && copy->dstContext, INVALID_CONTEXT)
        ?: check_owner(SIDE(copy, src).start, copy->srcContext) ?: check_owner(SIDE(copy, dst).start, copy->dstContext)
        ?: copy_3d(&general, stream, blocking);
}

static CUresult copy_1d_peer(CUdeviceptr to, CUcontext receiver, CUdeviceptr from, CUcontext sender,
                             size_t size, CUstream stream, bool blocking)
{
    CUDA_MEMCPY3D_PEER copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                               .srcDevice = from,
                               .srcContext = sender,
                               .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                               .dstDevice = to,
                               .dstContext = receiver,
                               .WidthInBytes = size,
                               .Height = 1,
                               .Depth = 1};
    return copy_3d_peer(&copy, stream, blocking);
}

static CUresult copy_1d(CUmemorytype to_type, uintptr_t to, CUmemorytype from_type, uintptr_t from,
                        size_t size, CUstream stream, bool blocking)
{
    CUDA_MEMCPY3D copy = {.srcMemoryType = from_type,
                          .srcHost = (void *)from,
                          .srcDevice = from,
                          .dstMemoryType = to_type,
                          .dstHost = (void *)to,
                          .dstDevice = to,
                          .WidthInBytes = size,
                          .Height = 1,
                          .Depth = 1};
    return copy_3d(&copy, stream, blocking);
}

#define COPY(to_type, from_type, stream, blocking)                                                 \
    copy_1d(CU_MEMORYTYPE_##to_type, (uintptr_t)to, CU_MEMORYTYPE_##from_type, (uintptr_t)from,    \
            size, stream, blocking)
#define COPY_API(blocking_name, async_name, to_type, from_type, ...)                               \
    API_PTDS(blocking_name, (__VA_ARGS__, size_t size), COPY(to_type, from_type, NULL, true))      \
    API_PTSZ(async_name, (__VA_ARGS__, size_t size, CUstream stream),                              \
             COPY(to_type, from_type, stream, false))
#define SHAPED_COPY_API(blocking_name, async_name, type, function)                                 \
    API_PTDS(blocking_name, (const type *copy), function(copy, NULL, true))                        \
    API_PTSZ(async_name, (const type *copy, CUstream stream), function(copy, stream, false))

COPY_API(cuMemcpy, cuMemcpyAsync, UNIFIED, UNIFIED, CUdeviceptr to, CUdeviceptr from)
COPY_API(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, DEVICE, HOST, CUdeviceptr to, const void *from)
COPY_API(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, HOST, DEVICE, void *to, CUdeviceptr from)
COPY_API(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, DEVICE, DEVICE, CUdeviceptr to, CUdeviceptr from)
#define PEERS CUdeviceptr to, CUcontext receiver, CUdeviceptr from, CUcontext sender, size_t size
API_PTDS(cuMemcpyPeer, (PEERS), copy_1d_peer(to, receiver, from, sender, size, NULL, true))
API_PTSZ(cuMemcpyPeerAsync, (PEERS, CUstream stream),
         copy_1d_peer(to, receiver, from, sender, size, stream, false))
API_PTSZ(cuMemcpyWithAttributesAsync,
         (CUdeviceptr to, CUdeviceptr from, size_t size, IGNORE CUmemcpyAttributes *attributes,
          CUstream stream),
         COPY(UNIFIED, UNIFIED, stream, false))
API_PTSZ(cuMemcpy3DWithAttributesAsync,
         (CUDA_MEMCPY3D_BATCH_OP * copy, IGNORE unsigned long long flags, CUstream stream),
         REQUIRE(copy->extent.height == 1 && copy->extent.depth == 1, NOT_SUPPORTED)
             ?: copy_1d(CU_MEMORYTYPE_UNIFIED, copy->dst.op.ptr.ptr, CU_MEMORYTYPE_UNIFIED,
                        copy->src.op.ptr.ptr, copy->extent.width, stream, false))
SHAPED_COPY_API(cuMemcpy2D_v2, cuMemcpy2DAsync_v2, CUDA_MEMCPY2D, copy_2d)
SHAPED_COPY_API(cuMemcpy3D_v2, cuMemcpy3DAsync_v2, CUDA_MEMCPY3D, copy_3d)
SHAPED_COPY_API(cuMemcpy3DPeer, cuMemcpy3DPeerAsync, CUDA_MEMCPY3D_PEER, copy_3d_peer)
API_PTDS(cuMemcpy2DUnaligned_v2, (const CUDA_MEMCPY2D *copy), copy_2d(copy, NULL, true))

static CUresult copy_batch(const CUdeviceptr *to, const CUdeviceptr *from, const size_t *sizes,
                           size_t count, CUstream stream)
{
    const CUmemorytype any = CU_MEMORYTYPE_UNIFIED;
    CUresult error = REQUIRE(stream && count, INVALID_VALUE);
    for (size_t i = 0; i < count && !error; i++)
        error = copy_1d(any, to[i], any, from[i], sizes[i], stream, false);
    return error;
}

API_PTSZ(cuMemcpyBatchAsync_v2,
         (CUdeviceptr * to, CUdeviceptr *from, size_t *sizes, size_t count,
          IGNORE CUmemcpyAttributes *attributes, IGNORE size_t *firsts,
          IGNORE size_t attribute_count, CUstream stream),
         copy_batch(to, from, sizes, count, stream))

CUresult fill_check(const CUDA_MEMSET_NODE_PARAMS *fill, CUcontext user)
{
    size_t span = (fill->height - 1) * fill->pitch + fill->width * fill->elementSize;
    return REQUIRE(fill->elementSize && fill->dst % fill->elementSize == 0, INVALID_VALUE)
               ?: check_range(fill->dst, span) ?: check_access(fill->dst, user);
}

void fill_run(const struct work *work)
{
    const CUDA_MEMSET_NODE_PARAMS *fill = &work->fill;
    for (size_t y = 0; y < fill->height; y++) {
        char *row = (char *)fill->dst + y * fill->pitch;
        if (fill->elementSize == 1)
            memset(row, (int)fill->value, fill->width);
        for (size_t x = 0; fill->elementSize > 1 && x < fill->width; x++)
            memcpy(row + x * fill->elementSize, &fill->value, fill->elementSize);
    }
}

static CUresult fill_rows(CUDA_MEMSET_NODE_PARAMS fill, CUstream stream)
{
    CUresult error = stream_find(&stream);
    if (error || !fill.width || !fill.height)
        return error;
    return fill_check(&fill, stream->context)
               ?: stream_submit(stream, &(struct work){CU_GRAPH_NODE_TYPE_MEMSET, .fill = fill});
}

#define FILL(pitch, height, stream)                                                                \
    fill_rows((CUDA_MEMSET_NODE_PARAMS){to, pitch, value, sizeof value, width, height}, stream)
#define FILL_API(bits, type)                                                                       \
    API_PTDS(cuMemsetD##bits##_v2, (CUdeviceptr to, type value, size_t width), FILL(0, 1, NULL))   \
    API_PTSZ(cuMemsetD##bits##Async, (CUdeviceptr to, type value, size_t width, CUstream stream),  \
             FILL(0, 1, stream))                                                                   \
    API_PTDS(cuMemsetD2D##bits##_v2,                                                               \
             (CUdeviceptr to, size_t pitch, type value, size_t width, size_t height),              \
             FILL(pitch, height, NULL))                                                            \
    API_PTSZ(                                                                                      \
        cuMemsetD2D##bits##Async,                                                                  \
        (CUdeviceptr to, size_t pitch, type value, size_t width, size_t height, CUstream stream),  \
        FILL(pitch, height, stream))

FILL_API(8, unsigned char)
FILL_API(16, unsigned short)
FILL_API(32, unsigned)
