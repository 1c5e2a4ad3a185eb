/* Queues the scan kernel, and reads what it has found. */
#include "checks/values/scans.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "model/code.h"

#include <string.h>
#include <sys/mman.h>

extern const char embedded_scan_fatbin[], embedded_scan_ptx[];

enum { LEAST_SHARE_BITS = 15, BLOCK_LIMIT = 4096 }; /* for one task */

#define RING_BYTES (SCAN_RECORDS * sizeof(struct scan_record))

/* The ring is our own mapping, so that it can be read after its context has gone. */
struct scanner {
    CUfunction kernel; /* NULL if the context has no room for it */
    CUdeviceptr scratch, device_ring;
    const struct context *context;
    struct scan_record *ring;
    uint32_t read;
    struct scanner *next;
};

static struct scanner *scanners;
PART_OF(struct context, struct scanner *, scanner_of)

static struct scanner *obtain(const struct context *context)
{
    struct scanner *scanner = scanners;
    while (scanner && scanner->context != context)
        scanner = scanner->next;
    if (!scanner) {
        scanner = calloc_or_die(1, sizeof *scanner);
        *scanner = (struct scanner){.ring = map_or_die(RING_BYTES, MAP_PRIVATE), .next = scanners};
        madvise(scanner->ring, RING_BYTES, MADV_DONTFORK);
        scanners = scanner;
    }
    memset(scanner->ring, 0, RING_BYTES);
    *scanner = (struct scanner){.context = context, .ring = scanner->ring, .next = scanner->next};
    return scanner;
}

static void set_up(void *data)
{
    struct context *context = data;
    if (*scanner_of(context))
        return;
    struct scanner *scanner = obtain(context);
    const struct stream *own = stream_own(context);
    CUfunction kernel;
    if (!own ||
        driver_load_kernel(&kernel, embedded_scan_fatbin, embedded_scan_ptx, SCAN_KERNEL_NAME) ||
        DRIVER(cuMemHostRegister_v2(scanner->ring, RING_BYTES, CU_MEMHOSTREGISTER_DEVICEMAP)) ||
        DRIVER(cuMemHostGetDevicePointer_v2(&scanner->device_ring, scanner->ring, 0)) ||
        DRIVER(cuMemAlloc_v2(&scanner->scratch, sizeof(struct scan_scratch))) ||
        DRIVER(cuMemsetD32Async(scanner->scratch, 0, sizeof(struct scan_scratch) / 4,
                                own->key.cu_stream)) ||
        DRIVER(cuStreamSynchronize(own->key.cu_stream)))
        journal_problem("NaNs and unwritten values were not followed: their kernel could not be "
                        "set up. The GPU may be out of memory.");
    else
        scanner->kernel = kernel;
    *scanner_of(context) = scanner;
}

/* Loading it can wait for running kernels. */
void scans_prepare(struct context *context)
{
    if (!*scanner_of(context) && context_checked(context) && !streams_wait_for_host())
        code_change(context, set_up, context);
}

void scans_add(struct scans *scans, const struct allocation *buffer, struct span span,
               enum scan_type type, uint8_t flags)
{
    if (scans->launch.count == SCAN_TASKS)
        scans_finish(scans);
    scans->launch.tasks[scans->launch.count++] = (struct scan_task){
        span.address,
        span.length,
        (uintptr_t)buffer,
        (uint32_t)buffer->facts.id,
        type,
        flags,
        most(64 - __builtin_clzll(span.length / BLOCK_LIMIT | 1), LEAST_SHARE_BITS),
    };
}

/* Nodes keep their tallies, so they have a half to themselves. */
static uint32_t take_tallies(uint32_t count, bool for_node)
{
    static uint32_t taken[2];
    if (taken[for_node] + count > SCAN_TALLIES / 2)
        taken[for_node] = 0;
    return for_node * (SCAN_TALLIES / 2) + (taken[for_node] += count) - count;
}

void scans_finish(struct scans *scans)
{
    const struct scanner *scanner = *scanner_of(scans->context);
    struct scan_launch *launch = &scans->launch;
    uint32_t blocks = 0;
    for (uint32_t i = 0; scanner && scanner->kernel && i < launch->count; i++)
        blocks += scan_blocks(&launch->tasks[i]);
    if (blocks) {
        launch->scratch = (struct scan_scratch *)scanner->scratch;
        launch->records = (struct scan_record *)scanner->device_ring;
        launch->first_tally = take_tallies(launch->count, scans->escort);
    }
    if (blocks && scans->escort) {
        escort_add(
            scans->escort,
            (struct escort_kernel){scanner->kernel, blocks, SCAN_THREADS, .place = ESCORT_AFTER},
            launch, sizeof *launch);
    } else if (blocks) {
        stream_launch(scans->stream, scanner->kernel, blocks, SCAN_THREADS, launch);
    }
    launch->count = 0;
}

/* How far the record is past the one that is expected there; negative until it has been written. */
static int32_t lead(const struct scanner *scanner, uint32_t position)
{
    const struct scan_record *record = &scanner->ring[position % SCAN_RECORDS];
    return (int32_t)(__atomic_load_n(&record->number, __ATOMIC_ACQUIRE) - position - 1);
}

static uint32_t take_from(struct scanner *scanner, struct scan_record records[SCAN_TASKS])
{
    if (lead(scanner, scanner->read) > 0) {
        journal_note("Some NaNs and unwritten values were met faster than they could be followed. "
                     "--mode=sync follows all.");
        scanner->read += lead(scanner, scanner->read);
    }
    uint32_t count = 0;
    for (; !count || count < least(records->count, SCAN_TASKS); count++) {
        if (lead(scanner, scanner->read + count) < 0)
            return 0;
        records[count] = scanner->ring[(scanner->read + count) % SCAN_RECORDS];
        /* After a gap, the first launch may lack its earlier records. */
        if (memcmp(&records[count].occasion, &records->occasion, sizeof records->occasion) != 0)
            break;
    }
    scanner->read += count;
    return count;
}

uint32_t scans_take(struct scan_record records[SCAN_TASKS])
{
    uint32_t count = 0;
    for (struct scanner *scanner = scanners; scanner && !count; scanner = scanner->next)
        count = take_from(scanner, records);
    return count;
}
