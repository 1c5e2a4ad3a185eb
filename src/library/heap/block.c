/* A block is the memory behind one buffer, with its canaries. */
#include "heap/block.h"

#include "base/slab.h"
#include "heap/packed.h"
#include "model/busy.h"
#include "record/journal.h"

#include <string.h>
#include <utlist.h>

static struct block *dying;

struct layout layout_with_canaries(struct layout layout)
{
    layout.front = (uint16_t)least(layout.offset, CANARY_WIDTH);
    layout.back = (uint16_t)least(layout.bytes - layout.offset - layout.size, CANARY_WIDTH);
    return layout;
}

struct layout layout_guarded(uint64_t size, uint64_t align, uint64_t page)
{
    struct layout layout = {.bytes = round_up(size + settings.slack, page), .size = size};
    if (settings.guard == GUARD_END)
        layout.offset = (layout.bytes - size - settings.slack) / align * align;
    return layout_with_canaries(layout);
}

struct layout layout_stretched(struct layout layout, uint64_t bytes)
{
    layout.surplus = bytes - layout.bytes;
    layout.bytes = bytes;
    if (settings.guard == GUARD_END)
        layout.offset += layout.surplus;
    return layout_with_canaries(layout);
}

CUresult block_create_memory(const struct device *device, uint64_t bytes,
                             CUmemGenericAllocationHandle *memory)
{
    CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes =
            device->can_export ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : CU_MEM_HANDLE_TYPE_NONE,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device->ordinal},
        .allocFlags.gpuDirectRDMACapable = device->can_rdma,
    };
    return driver.cuMemCreate(memory, bytes, &properties, 0);
}

static bool map_inner(struct block *block, uint64_t bytes)
{
    if (driver.cuMemAddressReserve(&block->inner, bytes, ARENA_PAGE, 0, 0) != CUDA_SUCCESS)
        return false;
    if (driver.cuMemMap(block->inner, bytes, 0, block->memory, 0) == CUDA_SUCCESS) {
        if (!arena_set_access(block->inner, bytes, UINT64_C(1) << block->device->ordinal))
            return true;
        driver.cuMemUnmap(block->inner, bytes);
    }
    driver.cuMemAddressFree(block->inner, bytes);
    return false;
}

struct block *block_new(enum block_kind kind, struct device *device)
{
    static uint32_t pattern;
    struct block *block = slab_take(sizeof *block);
    block->kind = kind;
    block->device = device;
    block->pattern = pattern = (pattern + 1) % CANARY_PATTERNS;
    return block;
}

struct block *block_create_guarded(struct device *device, struct layout layout)
{
    struct block *block = block_new(BLOCK_GUARDED, device);
    block->layout.bytes = layout.bytes;
    if (block_create_memory(device, layout.bytes, &block->memory) == CUDA_SUCCESS) {
        if (map_inner(block, layout.bytes))
            return block;
        driver.cuMemRelease(block->memory);
    }
    slab_give(block, sizeof *block);
    return NULL;
}

void block_cancel_arming(struct block *block)
{
    if (block->unarmed_prev)
        DL_DELETE2(block->device->unarmed, block, unarmed_prev, unarmed_next);
    block->unarmed_prev = NULL;
}

void block_set_layout(struct block *block, struct layout layout)
{
    block->clean = state.clock;
    block->layout.surplus = layout.surplus;
    if (block->layout.size == layout.size && block->layout.offset == layout.offset)
        return;
    block_cancel_arming(block);
    block->layout = layout;
    block->armed = false;
    memset(&block->arming, 0, sizeof block->arming);
    if (layout.front || layout.back)
        DL_PREPEND2(block->device->unarmed, block, unarmed_prev, unarmed_next);
}

struct slot *block_next_view(struct block *block, uint64_t peers)
{
    if (block->kind != BLOCK_GUARDED) {
        packed_share(block->chunk, peers);
        return block->views[0];
    }
    if (!arena_crowded())
        block->turn = (block->turn + 1) % BLOCK_VIEWS;
    struct slot **view = &block->views[block->turn];
    if (*view && (*view)->peers != peers)
        block_unmap_view_later(*view);
    if (!*view)
        *view = arena_map(block->memory, block->layout.bytes, block->device->ordinal, peers);
    if (*view)
        (*view)->block = block;
    return *view;
}

void block_unmap_view_later(struct slot *view)
{
    struct block *block = view->block;
    if (!block || block->kind != BLOCK_GUARDED)
        return;
    for (size_t i = 0; i < BLOCK_VIEWS; i++) {
        if (block->views[i] == view)
            block->views[i] = NULL;
    }
    view->block = NULL;
    arena_unmap_later(view);
}

bool block_vacated_for(const struct block *block, const struct stream *stream)
{
    return (stream && block->freed.stream == stream) ||
           busy_free_passed(block->freed, block->free_serial);
}

void block_set_overdue(struct block *block)
{
    if (block->owes_check && !block->overdue_prev)
        DL_APPEND2(block->device->overdue, block, overdue_prev, overdue_next);
}

void block_set_checked(struct block *block)
{
    if (block->owes_check && block->overdue_prev) {
        DL_DELETE2(block->device->overdue, block, overdue_prev, overdue_next);
        block->overdue_prev = NULL;
    }
    block->owes_check = false;
}

void block_evict(struct block *block)
{
    if (block->tenant) {
        block->tenant->block = NULL;
        shadow_drop(block->tenant);
    }
    block->tenant = NULL;
    block->due_on = NULL;
}

void block_destroy(struct block *block)
{
    if (block->owes_check)
        block_set_overdue(block);
    else
        block_evict(block);
    block_cancel_arming(block);
    for (size_t i = 0; i < BLOCK_VIEWS; i++) {
        if (block->views[i])
            block_unmap_view_later(block->views[i]);
    }
    DL_APPEND(dying, block);
}

static void release(struct block *block)
{
    block_evict(block);
    if (block->kind == BLOCK_GUARDED) {
        driver.cuMemUnmap(block->inner, block->layout.bytes);
        driver.cuMemAddressFree(block->inner, block->layout.bytes);
        driver.cuMemRelease(block->memory);
    } else if (block->kind == BLOCK_PACKED) {
        packed_release(block);
    }
    slab_give(block, sizeof *block);
}

void block_collect(void)
{
    arena_collect();
    struct block *block, *next;
    DL_FOREACH_SAFE (dying, block, next) {
        if (!block->owes_check && block_vacated_for(block, NULL) &&
            fence_set_precedes(&block->checks, NULL)) {
            DL_DELETE(dying, block);
            release(block);
        }
    }
}
