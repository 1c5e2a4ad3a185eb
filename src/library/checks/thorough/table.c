/* Makes the access table usable by a context's kernels. */
#include "record/journal.h"

#include "base/fatal.h"
#include "checks/thorough/table.h"
#include "heap/bounds.h"
#include "heap/marks.h"
#include "model/code.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

extern const char embedded_table_copy_fatbin[], embedded_stack_top_fatbin[];
extern const char embedded_turn_fatbin[], embedded_turn_ptx[];
extern const char embedded_table_copy_ptx[], embedded_stack_top_ptx[]; /* for CUDA 12 */

static void require(CUresult result, const char *doing)
{
    if (result != CUDA_SUCCESS)
        fatal("--thorough failed while %s: CUDA error %d", doing, result);
}

#define LOAD_KERNEL(kernel, file, name)                                                            \
    require(driver_load_kernel(kernel, embedded_##file##_fatbin, embedded_##file##_ptx, name),     \
            "loading its kernel")

struct table_copy {
    uint64_t address; /* 0 until the context has the patches */
    CUfunction copy_kernel;
    struct turn_kernels turn_kernels;
};

PART_OF(struct context, struct table_copy, copy_of)
PART_OF(struct stream, uint64_t, version_copied_in)

uint64_t table_address(const struct context *context)
{
    return copy_of(context)->address;
}

void table_share(struct context *green, const struct context *primary)
{
    *copy_of(green) = *copy_of(primary);
}

static const struct context *pinner;
static uint64_t pinner_serial;
static struct turn_results *results;

static void pin_memory(void *memory, size_t size)
{
    require(DRIVER(cuMemHostRegister_v2(
                memory, size, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP)),
            "pinning its table");
}

static void pin(void *context)
{
    if (pinner && !context_is_gone(pinner, pinner_serial))
        return;
    pin_memory(bounds_table, BOUNDS_BYTES);
    /* Only --checks=streams has footprints. */
    size_t size = settings.checks & CHECK_STREAMS ? sizeof *results
                                                  : offsetof(struct turn_results, footprints);
    if (!results) {
        results = map_or_die(size, MAP_PRIVATE);
        madvise(results, size, MADV_DONTFORK);
    }
    pin_memory(results, size);
    pinner = context;
    pinner_serial = pinner->serial;
}

/* The table is pinned by one context, and has to be again when that one has gone. */
void table_pin(struct context *context)
{
    if (table_address(context) && context_is_gone(pinner, pinner_serial))
        code_change(context, pin, context);
}

/* A kernel and not a copy, which could queue behind the copies of a stream that is blocked. */
static CUresult copy_changes(struct stream *stream, uint64_t table)
{
    struct table_copy_launch launch = {.from = (uintptr_t)bounds_table, .to = table};
    uint64_t version = bounds_version();
    if (version == *version_copied_in(stream) || launch.to == launch.from)
        return CUDA_SUCCESS;
    CUfunction kernel = copy_of(stream->context)->copy_kernel;
    for (uint32_t next = 0, count;
         (count = bounds_changes(*version_copied_in(stream), &next, launch.chunks));) {
        CUresult result = stream_launch(stream, kernel, count, TABLE_COPY_THREADS, &launch);
        if (result != CUDA_SUCCESS)
            return result;
    }
    *version_copied_in(stream) = version;
    return CUDA_SUCCESS;
}

/* Room for the shadows of all the shared memory that the device has, and for some more. */
static uint32_t shadow_granules(const struct device *device)
{
    uint64_t shared =
        (uint64_t)driver_device_attribute(device->ordinal,
                                          CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) *
        driver_device_attribute(device->ordinal,
                                CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
    uint64_t granules = shared * (ACCESS_SHADOW_SCALE + 2) / ACCESS_SHADOW_GRANULE;
    return settings.checks & CHECK_RACES && granules
               ? UINT32_C(2) << (63 - __builtin_clzll(granules))
               : 0;
}

/* Sets `*granules` to 0 if there is no room for those. */
static uint64_t allocate_copy(uint32_t *granules)
{
    CUdeviceptr memory;
    uint64_t shadow_bytes = (uint64_t)*granules * ACCESS_SHADOW_GRANULE + ACCESS_SHADOW_TAIL;
    if (*granules &&
        !DRIVER(cuMemAlloc_v2(&memory, BOUNDS_BYTES + ACCESS_TABLE_ALIGNMENT + shadow_bytes)))
        return round_up(memory, ACCESS_TABLE_ALIGNMENT);
    if (*granules)
        journal_note("--checks=races checked shared memory only by its values: the device had no "
                     "room for a shadow. Free %" PRIu64 " MiB.",
                     shadow_bytes / MIB);
    *granules = 0;
    if (DRIVER(cuMemAlloc_v2(&memory, BOUNDS_BYTES + ACCESS_TABLE_ALIGNMENT)) == CUDA_SUCCESS)
        return round_up(memory, ACCESS_TABLE_ALIGNMENT);
    journal_note("--thorough was slower than it could be: the device had no room for its table.");
    return (uintptr_t)bounds_table;
}

static void load_turn_kernels(struct context *context)
{
    struct turn_kernels *kernels = &copy_of(context)->turn_kernels;
    LOAD_KERNEL(&kernels->begin, turn, "gpuguard_turn_begin");
    LOAD_KERNEL(&kernels->end, turn, "gpuguard_turn_end");
}

void table_attach(struct context *context)
{
    pin(context);
    struct stream *stream = stream_own(context);
    require(stream ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN, "making its stream");
    LOAD_KERNEL(&copy_of(context)->copy_kernel, table_copy, TABLE_COPY_KERNEL_NAME);
    if (settings.checks & CHECKS_PATCHED)
        load_turn_kernels(context);
    bounds_table->checks = (settings.checks & CHECK_INIT ? ACCESS_CHECK_INIT : 0) |
                           (settings.checks & CHECK_STREAMS ? ACCESS_CHECK_STREAMS : 0) |
                           (settings.checks & CHECK_VIEWS ? ACCESS_CHECK_VIEWS : 0);
    CUfunction measure;
    LOAD_KERNEL(&measure, stack_top, "gpuguard_stack_top");
    uint32_t *top = &bounds_table->stack_top;
    require(stream_launch(stream, measure, 1, 1, &top), "starting its kernel");
    uint32_t granules = shadow_granules(context->device);
    uint64_t table = allocate_copy(&granules);
    size_t own_part = offsetof(struct access_table, trails);
    if (table != (uintptr_t)bounds_table)
        require(DRIVER(cuMemsetD32Async(table + own_part, 0, (BOUNDS_BYTES - own_part) / 4,
                                        stream->key.cu_stream)),
                "clearing its table");
    if (granules)
        require(DRIVER(cuMemsetD32Async(table + offsetof(struct access_table, shadow_granules),
                                        granules, 1, stream->key.cu_stream)),
                "clearing its table");
    require(copy_changes(stream, table), "copying its table");
    require(DRIVER(cuStreamSynchronize(stream->key.cu_stream)), "running its kernels");
    copy_of(context)->address = table;
}

static int by_begin(const void *left, const void *right)
{
    const struct mark *a = left, *b = right;
    return (a->begin > b->begin) - (a->begin < b->begin);
}

static uint32_t list_marks(void)
{
    size_t total = 0, count = 0;
    for (const struct marks *marks = marks_all(); marks; marks = marks->next)
        total += marks->count;
    struct mark *all = calloc_or_die(total, sizeof *all), *next = all;
    for (const struct marks *marks = marks_all(); marks; marks = marks->next)
        next = mempcpy(next, marks->list, marks->count * sizeof *all);
    qsort(all, total, sizeof *all, by_begin);
    for (const struct mark *mark = all; mark < next && count < ACCESS_MARKS;) {
        struct access_bounds range = {mark->begin, mark->end};
        while (++mark < next && mark->begin <= range.end)
            range.end = most(range.end, mark->end);
        bounds_set_mark(count++, range);
    }
    free(all);
    if (count == ACCESS_MARKS)
        journal_note("--thorough knew only %d of the ranges that were marked as freed.",
                     ACCESS_MARKS);
    return count;
}

/* A kernel that was not waited for may still have a right to those bytes. */
static void update_marks(void)
{
    static uint64_t listed;
    if (listed == marks_version())
        return;
    bool must_wait = streams_wait_for_host();
    if (must_wait)
        journal_note("--thorough left out the marks for some launches, because queued work may "
                     "have been waiting for the host.");
    bounds_table->mark_count = must_wait ? 0 : list_marks();
    bounds_mark_changed(&bounds_table->mark_count);
    listed = must_wait ? UINT64_MAX : marks_version();
}

/* Each stream copies for itself, since another's copy may still be waiting in its stream. If this
 * fails, so does the program's launch. */
void table_update(struct stream *stream)
{
    if (!table_address(stream->context))
        return;
    update_marks();
    copy_changes(stream, table_address(stream->context));
}

const struct turn_kernels *table_turn_kernels(const struct context *context,
                                              struct turn_launch *launch)
{
    const struct table_copy *copy = copy_of(context);
    launch->table = (struct access_table *)copy->address;
    launch->results = results;
    return copy->address ? &copy->turn_kernels : NULL;
}
