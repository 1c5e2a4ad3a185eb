/* Arms and checks canaries, and marks a stream's progress. Any block size gives the same result. */
#include "canary.h"

static __device__ unsigned finished_blocks[CANARY_LANES];
static __device__ unsigned damage_count;

static __device__ uint8_t canary_byte(uint64_t address)
{
    return (uint8_t)(CANARY_WORD >> (address % 8 * 8));
}

/* Arms or checks this thread's share of [begin, end): whole words, or bytes at a ragged edge. */
static __device__ bool visit(uint64_t begin, uint64_t end, bool arm)
{
    bool damaged = false;
    for (uint64_t word = begin / 8 * 8 + threadIdx.x * 8; word < end; word += blockDim.x * 8) {
        if (word >= begin && word + 8 <= end) {
            if (arm)
                *(uint64_t *)word = CANARY_WORD;
            else
                damaged |= *(const uint64_t *)word != CANARY_WORD;
            continue;
        }
        for (uint64_t at = word < begin ? begin : word; at < word + 8 && at < end; at++) {
            if (arm)
                *(uint8_t *)at = canary_byte(at);
            else
                damaged |= *(const uint8_t *)at != canary_byte(at);
        }
    }
    return damaged;
}

/* Repairs as it goes, so that one overrun is one report. */
static __device__ void report(const canary_launch &launch, const canary_task &task, uint64_t begin,
                              uint64_t end)
{
    uint64_t first = 0, last = 0;
    for (uint64_t at = begin; at < end; at++) {
        if (*(const uint8_t *)at != canary_byte(at)) {
            *(uint8_t *)at = canary_byte(at);
            first = first ? first : at;
            last = at;
        }
    }
    if (!first)
        return;
    unsigned position = atomicAdd(&damage_count, 1);
    volatile canary_damage *damage =
        &((canary_mailbox *)launch.mailbox)->damages[position % CANARY_DAMAGES];
    damage->owner = task.owner;
    damage->first = (int64_t)(first - task.address);
    damage->last = (int64_t)(last - task.address);
    damage->tag = launch.tag;
    damage->since = task.since;
    __threadfence_system();
    damage->serial = position + 1;
    __threadfence_system();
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
    if (blockIdx.x < launch.count) {
        const canary_task task = launch.tasks[blockIdx.x];
        bool arm = task.address & CANARY_ARM;
        uint64_t begin = task.address & ~CANARY_ARM, end = begin + task.size;
        bool damaged = visit(begin - task.front, begin, arm);
        damaged |= visit(end, end + task.back, arm);
        if (__syncthreads_or(damaged) && threadIdx.x == 0 && !after_fault(launch)) {
            report(launch, task, begin - task.front, begin);
            report(launch, task, end, end + task.back);
        }
    }
    if (threadIdx.x != 0 || launch.lane == CANARY_NO_LANE)
        return;
    __threadfence();
    if (atomicInc(&finished_blocks[launch.lane], gridDim.x - 1) == gridDim.x - 1 &&
        !after_fault(launch))
        ((volatile canary_mailbox *)launch.mailbox)->markers[launch.lane] = launch.marker;
}
