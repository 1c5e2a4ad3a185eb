/* Follows the progress of each stream, without asking the driver. */
#include "heap/lane.h"

#include "driver/platform.h"
#include "journal/journal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HASH_FUNCTION(key, size, hash) ((hash) = hash_of((const struct lane_key *)(key)))
#include <uthash.h>

static unsigned hash_of(const struct lane_key *key)
{
    return (unsigned)hash_mix(hash_mix((uintptr_t)key->stream, (uintptr_t)key->context),
                              (uint64_t)key->thread);
}

struct lane_entry {
    struct lane_key key;
    struct lane *lane;
    UT_hash_handle hh;
};

static struct lane_entry *entries;
static struct lane *hazards;
static _Atomic uint64_t retirements;

static THREAD_LOCAL bool submitting;
static THREAD_LOCAL struct {
    struct lane_key key;
    struct lane *lane;
    uint64_t retirements;
} last_used;

static pid_t thread_id(void)
{
    static THREAD_LOCAL pid_t id;
    return id ? id : (id = (pid_t)syscall(SYS_gettid)); /* glibc 2.28 has no gettid */
}

static struct lane *find(const struct lane_key *key)
{
    struct lane_entry *entry;
    HASH_FIND(hh, entries, key, sizeof *key, entry);
    return entry ? entry->lane : NULL;
}

static void retire_locked(struct lane *lane)
{
    struct lane_entry *entry;
    HASH_FIND(hh, entries, &lane->key, sizeof lane->key, entry);
    if (entry && entry->lane == lane) {
        HASH_DEL(entries, entry);
        free(entry);
    }
    lane->retired = true;
    retirements++;
}

/* A lane is only a cache once it is idle, so when they run out, that of any idle stream will do:
 * nothing tells us when a thread's own stream goes. Returns it with `order` held. */
static struct lane *take_lane(struct context *context)
{
    uint32_t count = context->lane_count;
    for (uint32_t i = 0; i < count; i++) {
        struct lane *lane = context->lanes[i];
        if ((lane->retired || (count == CANARY_LANES && lane->key.thread)) &&
            fence_passed((struct fence){lane, most(lane->issued, lane->wanted)}) &&
            pthread_mutex_trylock(&lane->order) == 0) {
            retire_locked(lane);
            return lane;
        }
    }
    if (count == CANARY_LANES)
        return NULL;
    struct lane *lane = journal_calloc(1, sizeof *lane);
    lane->context = context;
    lane->index = count;
    pthread_mutex_init(&lane->order, NULL);
    (void)pthread_mutex_trylock(&lane->order);
    context->lanes[count] = lane;
    context->lane_count = count + 1;
    return lane;
}

static struct lane *create(const struct lane_key *key)
{
    CUcontext handle = key->context;
    unsigned long long id = 0;
    if (key->stream != CU_STREAM_LEGACY && key->stream != CU_STREAM_PER_THREAD) {
        if (driver.cuStreamGetCtx(key->stream, &handle) != CUDA_SUCCESS)
            return NULL;
        /* Asking a capturing stream for its id would spoil the capture. */
        if (!state.captures)
            driver.cuStreamGetId(key->stream, &id);
    }
    struct context *context = context_get(handle);
    if (!context)
        return NULL;

    state_lock();
    struct lane *lane = find(key);
    if (!lane && (lane = take_lane(context))) {
        lane->key = *key;
        lane->stream_id = id;
        lane->retired = false;
        lane->feeds_graphics = false;
        pthread_mutex_unlock(&lane->order);
        struct lane_entry *entry = journal_calloc(1, sizeof *entry);
        *entry = (struct lane_entry){.key = *key, .lane = lane};
        HASH_ADD(hh, entries, key, sizeof *key, entry);
    }
    state_unlock();
    if (!lane)
        journal_note("Some streams were not watched: a context had more than %d.", CANARY_LANES);
    return lane;
}

struct lane *lane_get(CUstream stream, bool per_thread)
{
    struct lane_key key = {.stream = stream};
    if (!stream)
        key.stream = per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    if (key.stream == CU_STREAM_PER_THREAD)
        key.thread = thread_id();
    if (key.thread || key.stream == CU_STREAM_LEGACY)
        driver.cuCtxGetCurrent(&key.context);

    uint64_t epoch = retirements;
    if (last_used.lane && last_used.retirements == epoch &&
        !memcmp(&last_used.key, &key, sizeof key))
        return last_used.lane;
    state_lock();
    struct lane *lane = find(&key);
    state_unlock();
    last_used.key = key;
    last_used.lane = lane ? lane : create(&key);
    last_used.retirements = epoch;
    return last_used.lane;
}

struct lane *lane_find(CUstream stream)
{
    state_lock();
    struct lane *lane = find(&(struct lane_key){.stream = stream});
    state_unlock();
    return lane;
}

struct lane *lane_own(struct context *context)
{
    if (!context->own_lane && context_alive(context)) {
        bool entered = context_enter(context);
        CUstreamCaptureMode mode = driver_relax_capture_mode();
        CUstream stream;
        /* If two threads get here together, both use the first one's, and the other stays idle. */
        struct lane *none = NULL;
        if (driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS)
            atomic_compare_exchange_strong(&context->own_lane, &none, lane_get(stream, false));
        driver_restore_capture_mode(mode);
        context_leave(entered);
    }
    return context->own_lane;
}

void lane_retire(struct lane *lane)
{
    pthread_mutex_lock(&lane->order);
    state_lock();
    retire_locked(lane);
    state_unlock();
    pthread_mutex_unlock(&lane->order);
}

/* The legacy stream answers with an error while a stream that it would join is capturing. */
static CUresult capture_status(const struct lane *lane, CUstreamCaptureStatus *status)
{
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (!state.captures)
        return CUDA_SUCCESS;
    bool entered = context_enter(lane->context);
    CUresult result = driver.cuStreamIsCapturing(lane->key.stream, status);
    context_leave(entered);
    return result;
}

bool lane_capturing(const struct lane *lane)
{
    CUstreamCaptureStatus status;
    return !capture_status(lane, &status) && status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool lane_usable(const struct lane *lane)
{
    CUstreamCaptureStatus status;
    return !lane->retired && !lane->feeds_graphics && context_alive(lane->context) &&
           (!lane->key.thread || lane->key.thread == thread_id()) &&
           !capture_status(lane, &status) && status == CU_STREAM_CAPTURE_STATUS_NONE;
}

static void submit(struct lane *lane, struct canary_launch *launch, bool by_kernel)
{
    struct context *context = lane->context;
    launch->mailbox = context->mailbox_address;
    launch->lane = lane->index;
    launch->counter = 0;

    submitting = true;
    bool entered = context_enter(context);
    CUresult result = CUDA_ERROR_NOT_SUPPORTED;
    if (!by_kernel) {
        CUdeviceptr marker = context->mailbox_address + offsetof(struct canary_mailbox, markers) +
                             lane->index * sizeof(uint64_t);
        result = driver.cuStreamWriteValue64_v2(lane->key.stream, marker, launch->marker, 0);
    }
    if (result != CUDA_SUCCESS)
        result = driver.cuLaunchKernel(context->canary_kernel, launch->count ? launch->count : 1, 1,
                                       1, CANARY_THREADS, 1, 1, 0, lane->key.stream,
                                       (void *[]){launch}, NULL);
    context_leave(entered);
    submitting = false;

    /* Canaries that may never have been written must not be checked. */
    if (result && !driver_error_is_fatal(result) && result != CUDA_ERROR_DEINITIALIZED) {
        context->no_canaries = true;
        journal_note("Canaries on device %d stopped being checked: their kernel failed with CUDA "
                     "error %d.",
                     context->device->ordinal, result);
    }
}

void lane_submit(struct lane *lane, struct canary_launch *launch)
{
    submit(lane, launch, launch->count > 0);
}

static void mark(struct lane *lane, bool by_kernel)
{
    struct canary_launch launch;
    launch.count = 0;
    state_lock();
    launch.marker = ++lane->issued;
    state_unlock();
    submit(lane, &launch, by_kernel);
}

void lane_mark(struct lane *lane)
{
    mark(lane, false);
}

void lane_mark_by_kernel(struct lane *lane)
{
    mark(lane, true);
}

bool lane_submitting(void)
{
    return submitting;
}

uint64_t lane_marker(const struct lane *lane)
{
    return __atomic_load_n(&lane->context->mailbox->markers[lane->index], __ATOMIC_ACQUIRE);
}

void lane_confirm(struct lane *lane, uint64_t marker)
{
    uint64_t before = lane->confirmed;
    while (before < marker && !atomic_compare_exchange_weak(&lane->confirmed, &before, marker))
        continue;
}

void lane_add_hazard(struct lane *lane)
{
    lane_mark(lane);
    state_lock();
    if (!lane->hazard) {
        lane->next_hazard = hazards;
        hazards = lane;
    }
    lane->hazard = lane->issued;
    state_unlock();
}

bool lanes_have_hazard(void)
{
    while (hazards && fence_passed((struct fence){hazards, hazards->hazard})) {
        hazards->hazard = 0;
        hazards = hazards->next_hazard;
    }
    return hazards != NULL;
}

bool fence_passed(struct fence fence)
{
    return !fence.lane || fence.lane->confirmed >= fence.marker ||
           lane_marker(fence.lane) >= fence.marker || fence.lane->context->ended;
}

CUresult lane_ask_driver(const struct lane *lane)
{
    bool entered = context_enter(lane->context);
    CUstreamCaptureMode mode = driver_relax_capture_mode();
    CUresult result = driver.cuStreamQuery(lane->key.stream);
    driver_restore_capture_mode(mode);
    context_leave(entered);
    return result;
}

CUresult lane_query(struct lane *lane)
{
    if (pthread_mutex_trylock(&lane->order) != 0)
        return CUDA_ERROR_NOT_READY;
    struct fence last = {lane, lane->issued};
    CUresult result = fence_passed(last) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
    if (lane_usable(lane))
        result = lane_ask_driver(lane);
    pthread_mutex_unlock(&lane->order);
    return result;
}

/* Only the driver knows of a fault, and a dead stream writes no marker. */
CUresult fence_await(struct fence fence, uint64_t patience)
{
    uint64_t start = clock_now(), next_query = 200 * MICROSECONDS;
    while (!fence_passed(fence)) {
        uint64_t waited = clock_now() - start;
        if (waited < next_query) {
            if (waited > 20 * MILLISECONDS)
                clock_sleep(100 * MICROSECONDS);
            processor_pause();
            continue;
        }
        CUresult result = fence.lane->context->error;
        if (result == CUDA_SUCCESS)
            result = lane_query(fence.lane);
        if (result != CUDA_ERROR_NOT_READY || waited > patience)
            return result;
        next_query = waited + least(waited, 2 * MILLISECONDS);
    }
    return CUDA_SUCCESS;
}

struct fence fence_next(struct lane *lane)
{
    lane->wanted = lane->issued + 1;
    return (struct fence){lane, lane->wanted};
}

bool fence_set_add(struct fence_set *set, struct fence fence)
{
    struct fence *place = NULL;
    for (size_t i = 0; i < FENCE_SET_SIZE; i++) {
        if (set->fences[i].lane == fence.lane) {
            place = &set->fences[i];
            break;
        }
        if (!place && fence_passed(set->fences[i]))
            place = &set->fences[i];
    }
    if (place)
        *place = fence;
    return place != NULL;
}

bool fence_set_precedes(const struct fence_set *set, const struct lane *lane)
{
    for (size_t i = 0; i < FENCE_SET_SIZE; i++) {
        if (!fence_precedes(set->fences[i], lane))
            return false;
    }
    return true;
}
