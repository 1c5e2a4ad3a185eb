/* Arms and checks canaries, and marks a stream's progress. Any block size gives the same result. */
#include "canary.h"

static __device__ unsigned finished_blocks[CANARY_STREAMS];
static __device__ unsigned damage_count;

/* By the pattern's remainder. Two streams can come to the same canaries at once. */
static __device__ struct {
    unsigned lock;   /* on writing them */
    unsigned arming; /* the `since` of the last */
} writers[4096];

/* Arms or checks this thread's share of [begin, end): whole words, or bytes at a ragged edge. */
static __device__ bool visit(uint64_t begin, uint64_t end, uint64_t canary, bool arm)
{
    bool damaged = false;
    for (uint64_t word = begin / 8 * 8 + threadIdx.x * 8; word < end; word += blockDim.x * 8) {
        if (word >= begin && word + 8 <= end) {
            if (arm)
                *(uint64_t *)word = canary;
            else
                damaged |= *(const uint64_t *)word != canary;
            continue;
        }
        for (uint64_t at = word < begin ? begin : word; at < word + 8 && at < end; at++) {
            if (arm)
                *(uint8_t *)at = canary_byte(canary, at);
            else
                damaged |= *(const uint8_t *)at != canary_byte(canary, at);
        }
    }
    return damaged;
}

static __device__ uint64_t address_of(const canary_task &task)
{
    return task.address & ~(CANARY_ARM | CANARY_CHAINED | CANARY_BORROWED);
}

/* This reads across the bus, so only a thread that is about to write asks. */
static __device__ bool is_revoked(const canary_launch &launch, const canary_task &task)
{
    const volatile canary_revocation *entry =
        &((const canary_mailbox *)launch.mailbox)->revoked[task.pattern % CANARY_REVOKED];
    return task.address & CANARY_BORROWED && entry->pattern == task.pattern + 1U &&
           entry->spared != launch.stream && !(task.address & CANARY_ARM && entry->arming);
}

/* Returns whether this thread found damage. */
static __device__ bool run(const canary_task task)
{
    bool arm = task.address & CANARY_ARM;
    uint64_t begin = address_of(task), end = begin + task.size;
    uint64_t canary = canary_word(task.pattern);
    bool damaged = visit(begin - task.front, begin, canary, arm);
    return visit(end, end + task.back, canary, arm) || damaged;
}

/* Repairs as it goes, so that one overrun is one report. */
static __device__ void report(const canary_launch &launch, const canary_task &task, uint64_t begin,
                              uint64_t end)
{
    uint64_t canary = canary_word(task.pattern), first = 0, last = 0;
    bool was_canary = false; /* the last change looks like part of another canary */
    for (uint64_t at = begin; at < end; at++) {
        uint8_t found = *(const uint8_t *)at;
        if (found != canary_byte(canary, at)) {
            *(uint8_t *)at = canary_byte(canary, at);
            was_canary = first && at % 2 == 0 && found > 0x80 && task.size % 2 == 0;
            first = first ? first : at;
            last = at;
        }
    }
    if (!first)
        return;
    /* That ends in the same byte as the one that it was written over. */
    last += was_canary && last + 1 < end;
    unsigned position = atomicAdd(&damage_count, 1);
    volatile canary_damage *damage =
        &((canary_mailbox *)launch.mailbox)->damages[position % CANARY_DAMAGES];
    damage->owner = task.owner;
    damage->first = (int64_t)(first - address_of(task));
    damage->last = (int64_t)(last - address_of(task));
    damage->tag = launch.tag;
    damage->since = task.since;
    __threadfence_system();
    damage->serial = position + 1;
    __threadfence_system();
}

static __device__ auto &writer_of(const canary_task &task)
{
    return writers[task.pattern % (sizeof writers / sizeof *writers)];
}

/* No wait is endless. */
static __device__ void lock(const canary_task &task)
{
    for (int tries = 1000000; atomicExch(&writer_of(task).lock, 1) && tries; tries--)
        continue;
    __threadfence();
}

static __device__ void unlock(const canary_task &task)
{
    __threadfence();
    atomicExch(&writer_of(task).lock, 0);
}

/* The whole block calls it. */
static __device__ void arm_once(const canary_launch &launch, const canary_task &task)
{
    unsigned *last = &writer_of(task).arming;
    bool leads = threadIdx.x == 0 && task.since;
    if (leads)
        lock(task);
    bool skips = __syncthreads_or((leads && atomicAdd(last, 0) == task.since) ||
                                  (threadIdx.x == 0 && is_revoked(launch, task)));
    if (!skips)
        run(task);
    __syncthreads();
    if (leads && !skips)
        atomicExch(last, task.since);
    if (leads)
        unlock(task);
}

static __device__ void report_both_sides(const canary_launch &launch, const canary_task &task)
{
    lock(task);
    uint64_t begin = address_of(task), end = begin + task.size;
    report(launch, task, begin - task.front, begin);
    report(launch, task, end, end + task.back);
    unlock(task);
}

/* A kernel whose last store faults still finishes, and we start. Its fault is on record by then.
 * This reads across the bus, so only a thread that is about to tell the host something asks. */
static __device__ bool after_fault(const canary_launch &launch)
{
    const volatile canary_mailbox *mailbox = (const canary_mailbox *)launch.mailbox;
    return mailbox->queue_control[CANARY_FAULT_COUNT] != mailbox->faults_known;
}

extern "C" __global__ void gpuguard_canary(const canary_launch launch)
{
    if (launch.counter && blockIdx.x == 0 && threadIdx.x == 0 && !after_fault(launch))
        *(volatile uint32_t *)launch.counter = *(volatile uint32_t *)launch.counter + 1;
    if (blockIdx.x < launch.count && !(launch.tasks[blockIdx.x].address & CANARY_CHAINED)) {
        const canary_task task = launch.tasks[blockIdx.x];
        if (task.address & CANARY_ARM)
            arm_once(launch, task);
        else if (__syncthreads_or(run(task)) && threadIdx.x == 0 && !after_fault(launch) &&
                 !is_revoked(launch, task))
            report_both_sides(launch, task);
        uint32_t next = blockIdx.x + 1;
        if (next < launch.count && launch.tasks[next].address & CANARY_CHAINED)
            arm_once(launch, launch.tasks[next]);
    }
    if (threadIdx.x != 0 || launch.stream == CANARY_NO_STREAM)
        return;
    __threadfence();
    if (atomicInc(&finished_blocks[launch.stream], gridDim.x - 1) == gridDim.x - 1 &&
        !after_fault(launch))
        ((volatile canary_mailbox *)launch.mailbox)->markers[launch.stream] = launch.marker;
}
