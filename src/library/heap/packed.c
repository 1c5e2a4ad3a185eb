/* Packs buffers between canaries, in equal cells of a chunk. */
#include "heap/packed.h"

#include "base/fatal.h"
#include "base/slab.h"
#include "heap/bounds.h"
#include "record/journal.h"

#include <stdlib.h>
#include <utlist.h>

enum { LEAST_FRONT = 256, LEAST_BACK = 64 };

/* For each device and power of two, the chunks with a free cell. */
static struct chunk *roomy[DEVICE_LIMIT][64];
static struct chunk *empty;

struct layout layout_packed(uint64_t size, uint64_t align)
{
    struct layout layout = {.offset = most(align, LEAST_FRONT), .size = size};
    uint64_t needed = layout.offset + size + settings.slack + LEAST_BACK;
    layout.bytes = needed > PACKED_LARGEST_CELL ? round_up(needed, ARENA_PAGE)
                                                : UINT64_C(1) << (64 - __builtin_clzll(needed - 1));
    return layout_with_canaries(layout);
}

static struct chunk **list_for(const struct device *device, uint64_t cell_bytes)
{
    return &roomy[device->ordinal][63 - __builtin_clzll(cell_bytes)];
}

static uint32_t cell_count(const struct chunk *chunk)
{
    return (uint32_t)(chunk->slot->bytes / chunk->cell_bytes);
}

static struct slot *slot_from_arena(struct chunk *chunk, uint64_t bytes)
{
    if (block_create_memory(chunk->device, bytes, &chunk->memory) != CUDA_SUCCESS)
        return NULL;
    struct slot *slot = arena_map(chunk->memory, bytes, chunk->device->ordinal, 0);
    if (!slot)
        driver.cuMemRelease(chunk->memory);
    return slot;
}

static struct slot *slot_from_driver(struct chunk *chunk, uint64_t bytes, struct context *context)
{
    CUdeviceptr base;
    if (context->device != chunk->device || driver.cuMemAlloc_v2(&base, bytes) != CUDA_SUCCESS)
        return NULL;
    struct slot *slot = slab_take(sizeof *slot);
    *slot = (struct slot){base, bytes, base, bytes, .mapped = true};
    shadow_insert(SHADOW_BUFFERS, slot);
    chunk->context = context;
    return slot;
}

static struct chunk *create_chunk(struct device *device, struct context *context,
                                  uint64_t cell_bytes)
{
    uint64_t bytes = most(cell_bytes, ARENA_PAGE);
    struct chunk *chunk = calloc_or_die(1, sizeof *chunk + bytes / cell_bytes * sizeof(void *));
    chunk->device = device;
    chunk->cell_bytes = cell_bytes;
    chunk->slot =
        device->can_map ? slot_from_arena(chunk, bytes) : slot_from_driver(chunk, bytes, context);
    if (!chunk->slot) {
        free(chunk);
        return NULL;
    }
    chunk->slot->chunk = chunk;
    DL_PREPEND(*list_for(device, cell_bytes), chunk);
    return chunk;
}

struct block *packed_create(struct device *device, struct context *context, struct layout layout)
{
    struct chunk **list = list_for(device, layout.bytes), *chunk = *list;
    while (chunk && chunk->context && chunk->context != context)
        chunk = chunk->next;
    if (!chunk && !(chunk = create_chunk(device, context, layout.bytes)))
        return NULL;
    while (chunk->cells[chunk->cursor])
        chunk->cursor = (chunk->cursor + 1) % cell_count(chunk);
    if (++chunk->used == cell_count(chunk))
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is on the list */
        DL_DELETE(*list, chunk);

    uint64_t base = chunk->slot->base + chunk->cursor * layout.bytes;
    struct block *block = block_new(BLOCK_PACKED, device);
    struct slot *cell = slab_take(sizeof *cell);
    *cell = (struct slot){base, layout.bytes, base, layout.bytes, .block = block, .mapped = true};
    chunk->cells[chunk->cursor] = cell;
    block->layout.bytes = layout.bytes;
    block->inner = base;
    block->chunk = chunk;
    block->views[0] = cell;
    return block;
}

void packed_release(struct block *block)
{
    struct chunk *chunk = block->chunk, **list = list_for(chunk->device, chunk->cell_bytes);
    chunk->cells[(block->inner - chunk->slot->base) / chunk->cell_bytes] = NULL;
    bounds_vacate(block, block->views[0]);
    shadow_vacate(block->views[0]);
    slab_give(block->views[0], sizeof *block->views[0]);
    if (chunk->used-- == cell_count(chunk))
        DL_APPEND(*list, chunk);
    if (chunk->used > 0)
        return;

    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is on the list */
    DL_DELETE(*list, chunk);
    if (chunk->context) {
        DL_APPEND(empty, chunk);
        return;
    }
    chunk->slot->chunk = NULL;
    arena_unmap(chunk->slot);
    driver.cuMemRelease(chunk->memory);
    free(chunk);
}

struct slot *packed_find(const struct chunk *chunk, uint64_t address)
{
    uint64_t offset = address - chunk->slot->base;
    return offset < chunk->slot->bytes ? chunk->cells[offset / chunk->cell_bytes] : NULL;
}

void packed_share(struct chunk *chunk, uint64_t peers)
{
    if (!chunk->context)
        arena_set_peers(chunk->slot, chunk->slot->peers | peers);
}

/* Takes the empty chunks of one context, or of all, out of the shadow table. */
static struct chunk *take_empty(const struct context *context)
{
    struct chunk *taken = NULL, *chunk, *next;
    DL_FOREACH_SAFE (empty, chunk, next) {
        if (!context || chunk->context == context) {
            DL_DELETE(empty, chunk);
            shadow_remove(SHADOW_BUFFERS, chunk->slot);
            LL_PREPEND(taken, chunk);
        }
    }
    return taken;
}

static void free_chunks(struct chunk *chunks)
{
    struct chunk *chunk, *next;
    LL_FOREACH_SAFE (chunks, chunk, next) {
        if (!chunk->context->ended)
            driver.cuMemFree_v2(chunk->slot->base);
        slab_give(chunk->slot, sizeof *chunk->slot);
        free(chunk);
    }
}

void packed_trim(void)
{
    state_lock();
    struct chunk *chunks = take_empty(NULL);
    state_unlock();
    free_chunks(chunks);
}

void packed_forget(const struct context *context)
{
    free_chunks(take_empty(context));
}
