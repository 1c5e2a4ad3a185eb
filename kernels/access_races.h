/* The patches of --checks=races. access.cu ends by including this. They do the work of its other
 * patches too.
 *
 * Before an access, a thread reads the word, pauses, and reads it again. Nothing can have ordered a
 * write in between with that access, whatever synchronization the kernel uses. So a change is a
 * race, unless the host finds that the instruction is volatile or the like. access_shadow.h has the
 * exact check of shared memory. */
#pragma once

#include "access_shadow.h"

/* An instruction's heat grows by one in about TRIES_PER_DEGREE tries. Above ALWAYS_TRIED its chance
 * of a try halves every few degrees, down to 1 in 1,024. */
enum { TRIES_PER_DEGREE = 64, ALWAYS_TRIED = 16, DEGREES_PER_HALVING = 4 };
enum { HOTTEST = ALWAYS_TRIED + 10 * DEGREES_PER_HALVING };
enum { SHORTEST_PAUSE = 512, PAUSE_DOUBLINGS = 8 }; /* cycles */

#ifdef __CUDACC__
/* By the clock: one long sleep can end at any time up to twice its length. */
static __device__ __forceinline__ void pause_cycles(uint32_t cycles)
{
    for (uint32_t start = (uint32_t)clock(); (uint32_t)clock() - start < cycles;)
        __nanosleep(100);
}
#endif

static __device__ __forceinline__ uint8_t &heat_of(const access_kernel *kernel, uint64_t pc)
{
    return table_of(kernel)->heat[pc / ACCESS_INSTRUCTION_BYTES % ACCESS_HEATED];
}

static __device__ __forceinline__ bool is_tried(const access_kernel *kernel, uint64_t pc)
{
    uint32_t heat = heat_of(kernel, pc);
    return heat < ALWAYS_TRIED ||
           random_bits() <= ~0u >> (heat - ALWAYS_TRIED) / DEGREES_PER_HALVING;
}

/* The lengths differ widely, so that warps get ahead of each other by various amounts. */
static __device__ __forceinline__ void pause_for_try(const access_kernel *kernel, uint64_t pc)
{
    uint32_t bits = scramble(random_bits()), heat = heat_of(kernel, pc);
    if ((bits >> 16) % TRIES_PER_DEGREE == 0 && heat < HOTTEST)
        heat_of(kernel, pc) = heat + 1;
    if (bits >> 30)
        pause_cycles((SHORTEST_PAUSE + bits % SHORTEST_PAUSE) << (bits >> 27) % PAUSE_DOUBLINGS);
}

/* After a race, or a spin loop would be reported at every turn. If the other side left no trail, a
 * few more threads may try to name it. */
static __device__ __forceinline__ void try_less_often(const access_kernel *kernel, uint64_t pc,
                                                      bool knows_other_side)
{
    uint32_t heat = heat_of(kernel, pc) + DEGREES_PER_HALVING;
    heat_of(kernel, pc) = knows_other_side || heat > HOTTEST ? (uint32_t)HOTTEST : heat;
}

static __device__ __forceinline__ volatile uint64_t &trail_at(const access_kernel *kernel,
                                                              uint32_t hash)
{
    return table_of(kernel)->trails[hash % ACCESS_TRAILS];
}

static __device__ __forceinline__ uint32_t word_hash(uint64_t word, bool shared)
{
    uint32_t scope = scramble(launch_number()) + (shared ? block_number() : (uint32_t)(word >> 32));
    return scramble(scramble(scope) + (uint32_t)word);
}

static __device__ __forceinline__ uint32_t peek_word(uint64_t word, bool shared)
{
    return shared ? shared_word((uint32_t)word) : *(const volatile uint32_t *)word;
}

/* The high part of a trail: a hash of the word's change, and above it a tag for the word. */
static __device__ __forceinline__ uint32_t trail_mark(uint32_t hash, uint32_t from, uint32_t to)
{
    enum { CHANGE_BITS = TRAIL_TAG_AT - TRAIL_CHANGE_AT };
    return hash >> (TRAIL_TAG_AT - 32) << CHANGE_BITS |
           scramble(scramble(from) + to) >> (32 - CHANGE_BITS);
}

/* A store that is tried leaves a trail for each of its words, so that a thread which sees one of
 * them change can name the other side. */
static __device__ __noinline__ void leave_trails(const access_kernel *kernel, uint64_t pc,
                                                 uint64_t address, uint32_t size, bool shared,
                                                 const uint32_t *stored)
{
    uint64_t trail = trail_from(kernel, pc);
    if (!trail || block_number() >> (TRAIL_CHANGE_AT - TRAIL_BLOCK_AT))
        return;
    trail |= (uint64_t)block_number() << TRAIL_BLOCK_AT;
#pragma unroll 1
    for (uint64_t word = address; word + 4 <= address + size; word += 4) {
        uint32_t hash = word_hash(word, shared);
        uint64_t mark = trail_mark(hash, peek_word(word, shared), *stored++);
        trail_at(kernel, hash) = trail | mark << TRAIL_CHANGE_AT;
    }
    __threadfence();
}

/* A trail is left a little before its store lands. So one that is older than the pause counts too,
 * if it is for the very change that was seen. */
static __device__ __forceinline__ bool is_other_side(uint64_t trail, uint64_t old_trail,
                                                     uint32_t mark)
{
    uint64_t difference = trail ^ (uint64_t)mark << TRAIL_CHANGE_AT;
    return trail && !(difference >> (trail == old_trail ? TRAIL_CHANGE_AT : TRAIL_TAG_AT));
}

/* Never 0. */
static __device__ __forceinline__ uint32_t warp_hash(const access_kernel *kernel)
{
    return scramble(launch_hash(kernel) + block_number() * 32 + thread_number() / 32) | 1;
}

/* Triton's spare threads load an element that its owner may be storing, and then do nothing. So a
 * racing load of global memory counts only once its warp writes something. */
static __device__ __forceinline__ bool spreads_race(const access_kernel *kernel, uint32_t flags)
{
    uint32_t raced = flags & IS_WRITE ? table_of(kernel)->raced_warp : 0;
    return raced && raced == warp_hash(kernel);
}

static __device__ __forceinline__ void note_spread(const access_kernel *kernel, uint64_t pc,
                                                   uint32_t flags)
{
    if (!spreads_race(kernel, flags))
        return;
    table_of(kernel)->raced_warp = 0;
    report(kernel, pc, 0, describe(0, 0, ACCESS_IN_GLOBAL, ACCESS_RACE_SPREAD), 0);
}

/* A bit for each byte that is not zero. */
static __device__ __forceinline__ uint32_t nonzero_bytes(uint32_t word)
{
    return ((((word & 0x7f7f7f7f) + 0x7f7f7f7f) | word) & 0x80808080) * 0x00204081 >> 28;
}

/* The bytes of the word that make a race if they change to `now`, with a bit for each. Threads may
 * store the same value, and a widened load does not use all that it loads. */
static __device__ __forceinline__ uint32_t bytes_at_stake(uint32_t within, uint32_t size,
                                                          uint32_t flags, const void *data,
                                                          uint32_t now)
{
    uint32_t bytes = size < 4 ? (1u << size) - 1 : 15;
    if (!(flags & IS_WRITE))
        return data ? *(const uint32_t *)data >> within & bytes : bytes;
    uint32_t own = size == 1   ? *(const uint8_t *)data
                   : size == 2 ? *(const uint16_t *)data
                               : ((const uint32_t *)data)[within / 4];
    return nonzero_bytes(own ^ now) & bytes;
}

/* Watches one word of an aligned access that lies within its bounds. */
static __device__ __noinline__ void watch(const access_kernel *kernel, uint64_t pc,
                                          uint64_t address, uint32_t size, uint32_t flags,
                                          const void *data)
{
    bool shared = flags & IN_SHARED;
    uint32_t within = scramble(random_bits()) >> 16 & (size - 1) & ~3u, skipped = address % 4;
    uint64_t word = address + within - skipped;
    uint32_t hash = word_hash(word, shared);
    uint64_t old_trail = trail_at(kernel, hash);
    uint32_t before = peek_word(word, shared);
    pause_for_try(kernel, pc);
    uint32_t now = peek_word(word, shared);
    if (now != before && nonzero_bytes((now ^ before) >> 8 * skipped) &
                             bytes_at_stake(within, size, flags, data, now >> 8 * skipped)) {
        uint64_t trail = trail_at(kernel, hash);
        bool is_known = is_other_side(trail, old_trail, trail_mark(hash, before, now));
        try_less_often(kernel, pc, is_known);
        if (!(flags & (IS_WRITE | IN_SHARED)))
            table_of(kernel)->raced_warp = warp_hash(kernel);
        report_with(
            kernel, pc, address - (shared ? __ldg(&kernel->shared_base) : 0),
            describe(size, flags, shared ? ACCESS_IN_SHARED : ACCESS_IN_GLOBAL, ACCESS_RACE),
            shared ? shared_bytes(kernel) : 0, is_known ? trail : 0);
    }
    if (flags & IS_WRITE)
        leave_trails(kernel, pc, address, size, shared, (const uint32_t *)data);
}

static __device__ __forceinline__ bool may_be_plain(uint64_t address, uint32_t size, uint32_t flags,
                                                    const void *data)
{
    return !(flags & IS_PREFETCH) && !misaligned(address, size) &&
           (!(flags & IS_WRITE) || (!(flags & IS_READ) && data));
}

/* A watch faults where its access would, so the region has to have left its trace. */
static __device__ __forceinline__ bool may_be_variable(const access_kernel *kernel,
                                                       uint64_t address)
{
    const access_table *table = table_of(kernel);
    return address - load(table->variables_start) < load(table->variables_size) &&
           *mark_of(kernel, key_of(0, address, ACCESS_FIRST_IN_REGION), ACCESS_FIRST_IN_REGION);
}

static __device__ __forceinline__ void watch_global(const access_kernel *kernel, uint64_t pc,
                                                    uint64_t address, uint32_t size, uint32_t flags,
                                                    const void *data)
{
    ulonglong2 bounds = bounds_at(table_of(kernel), address);
    bool is_in_bounds = address >= bounds.x && address + size <= (bounds.y & ~ACCESS_LOOK_CLOSER);
    if (may_be_plain(address, size, flags, data) &&
        (is_in_bounds || may_be_variable(kernel, address)))
        watch(kernel, pc, address, size, flags, data);
    else
        pause_for_try(kernel, pc);
}

static __device__ __forceinline__ void watch_shared(const access_kernel *kernel, uint64_t pc,
                                                    uint32_t address, uint32_t size, uint32_t flags,
                                                    const void *data)
{
    address &= WINDOW_MASK;
    if (may_be_plain(address, size, flags, data) && address >= __ldg(&kernel->shared_base) &&
        address + size <= reachable_shared_end(kernel, pc))
        watch(kernel, pc, address, size, flags | IN_SHARED, data);
    else
        pause_for_try(kernel, pc);
}

static __device__ __forceinline__ bool has_further_checks(const access_kernel *kernel)
{
    return checks_of(kernel) & (ACCESS_CHECK_INIT | ACCESS_CHECK_STREAMS | ACCESS_CHECK_VIEWS);
}

static __device__ __forceinline__ int as_usual_global(const access_kernel *kernel, uint64_t pc,
                                                      uint64_t address, uint32_t size,
                                                      uint32_t flags, const void *data)
{
    return has_further_checks(kernel) ? check_global(kernel, pc, address, size, size, flags, data)
                                      : check_bounds(kernel, pc, address, size, flags, data);
}

/* Lanes that run together see no change, as they pause together. The host decides whether the store
 * completes an update. */
static __device__ __forceinline__ void note_meeting(const access_kernel *kernel, uint64_t pc,
                                                    uint64_t address, uint32_t size, uint32_t flags)
{
    if ((flags & (IS_READ | IS_WRITE)) != IS_WRITE)
        return;
    uint32_t others = __match_any_sync(__activemask(), address) & ~(1u << laneid());
    uint64_t trail = others && !(others % (1u << laneid())) ? trail_from(kernel, pc) : 0;
    if (trail && is_first_in_launch(kernel, pc, ACCESS_LANES_MEET))
        report_with(kernel, pc, address, describe(size, flags, ACCESS_IN_GLOBAL, ACCESS_LANES_MEET),
                    0, trail + ((31 - __clz(others) - laneid()) << TRAIL_THREAD_AT));
}

static __device__ __noinline__ int try_global(const access_kernel *kernel, uint64_t pc,
                                              uint64_t address, uint32_t size, uint32_t flags,
                                              const void *data)
{
    note_meeting(kernel, pc, address, size, flags);
    note_spread(kernel, pc, flags);
    watch_global(kernel, pc, address, size, flags, data);
    return as_usual_global(kernel, pc, address, size, flags, data);
}

PATCH gpuguard_race_global(uint64_t user, uint64_t pc, uint64_t address, uint32_t size,
                           uint32_t flags, const void *data)
{
    const access_kernel *kernel;
    if (!unwrap(user, kernel))
        return PROCEED;
    return is_tried(kernel, pc) || spreads_race(kernel, flags)
               ? try_global(kernel, pc, address, size, flags, data)
               : as_usual_global(kernel, pc, address, size, flags, data);
}

static __device__ __noinline__ int try_shared(const access_kernel *kernel, uint64_t pc,
                                              uint32_t address, uint32_t size, uint32_t flags,
                                              const void *data)
{
    note_spread(kernel, pc, flags);
    watch_shared(kernel, pc, address, size, flags, data);
    return check_shared_and_init(kernel, pc, address, size, flags, data);
}

PATCH gpuguard_race_shared(uint64_t user, uint64_t pc, uint64_t address, uint32_t size,
                           uint32_t flags, const void *data)
{
    const access_kernel *kernel;
    if (!unwrap(user, kernel))
        return PROCEED;
    shadow_shared(kernel, pc, (uint32_t)address, size, flags, data);
    return is_tried(kernel, pc) || spreads_race(kernel, flags)
               ? try_shared(kernel, pc, (uint32_t)address, size, flags, data)
               : check_shared_and_init(kernel, pc, (uint32_t)address, size, flags, data);
}

/* A copy is watched as a read of its source. Its pause also makes it land late, where the watch of
 * a thread that did not wait for it can see that. */
static __device__ __forceinline__ void try_source(const access_kernel *kernel, uint64_t pc,
                                                  uint64_t source, uint32_t size)
{
    watch_global(kernel, pc, source, size, IS_READ, nullptr);
    note_spread(kernel, pc, IS_WRITE);
}

static __device__ __forceinline__ void watch_source(uint64_t user, uint64_t pc, uint64_t source)
{
    const access_kernel *kernel;
    if (unwrap(user, kernel) && is_tried(kernel, pc))
        try_source(kernel, pc, source, 1);
}

PATCH gpuguard_race_async_source(uint64_t user, uint64_t pc, uint64_t source, uint32_t target,
                                 uint32_t size)
{
    watch_source(user, pc, source);
    return gpuguard_checked_async_source(user, pc, source, target, size);
}

PATCH gpuguard_race_async_copy(uint64_t user, uint64_t pc, uint64_t source, uint32_t target,
                               uint32_t size)
{
    const access_kernel *kernel;
    if (unwrap(user, kernel))
        shadow_shared(kernel, pc, target, size, IS_WRITE, nullptr);
    watch_source(user, pc, source);
    return gpuguard_checked_async_copy(user, pc, source, target, size);
}

static __device__ __forceinline__ uint32_t some_offset_in(uint32_t blocks)
{
    return (scramble(random_bits()) >> 16) * blocks / 0x10000 * BULK_BLOCK;
}

PATCH gpuguard_race_bulk_read(uint64_t user, uint64_t pc, uint64_t source, uint32_t target,
                              uint32_t barrier, uint32_t data, uint32_t is_multicast)
{
    const access_kernel *kernel;
    if (data & 0xffff && unwrap(user, kernel) && is_tried(kernel, pc))
        try_source(kernel, pc, source + some_offset_in(data & 0xffff), BULK_BLOCK);
    return gpuguard_bulk_read(user, pc, source, target, barrier, data, is_multicast);
}

PATCH gpuguard_race_bulk_write(uint64_t user, uint64_t pc, uint64_t target, uint32_t source,
                               uint32_t blocks)
{
    const access_kernel *kernel;
    if (blocks && unwrap(user, kernel) && is_tried(kernel, pc))
        watch_shared(kernel, pc, source + some_offset_in(blocks), BULK_BLOCK, IS_READ, nullptr);
    return gpuguard_bulk_write(user, pc, target, source, blocks);
}

PATCH gpuguard_warp_barrier(uint64_t user, uint64_t pc, uint32_t mask)
{
    const access_kernel *kernel;
    if (!unwrap(user, kernel))
        return PROCEED;
    count_warp_barrier(kernel, mask);
    if (!(mask >> laneid() & 1))
        report(kernel, pc, 0, describe(0, 0, ACCESS_IN_GLOBAL, ACCESS_WRONG_MASK), mask);
    return PROCEED;
}

/* The barrier cannot open while this thread is here. So any thread of the block that leaves a trail
 * meanwhile is waiting for the same opening, and has to be at the same instruction. Numbered,
 * counted and unaligned barriers are meant to be reached from different places. */
PATCH gpuguard_block_barrier(uint64_t user, uint64_t pc, uint32_t number, uint32_t threads,
                             uint32_t flags)
{
    const access_kernel *kernel;
    if (!unwrap(user, kernel))
        return PROCEED;
    count_block_barrier(kernel, threads);
    uint64_t own = number || threads || flags ? 0 : trail_from(kernel, pc);
    if (!own)
        return PROCEED;
    uint32_t block = block_number(), launch = launch_hash(kernel);
    own |= (uint64_t)(launch + block) << 32;
    volatile uint64_t &trail = trail_at(kernel, scramble(launch) + block);
    trail = own;
    if (!is_tried(kernel, pc))
        return PROCEED;
    pause_for_try(kernel, pc);
    uint64_t other = trail;
    if (other >> 32 == own >> 32 && (other ^ own) % (1 << TRAIL_THREAD_AT))
        report_with(kernel, pc, 0, describe(0, 0, ACCESS_IN_GLOBAL, ACCESS_SPLIT_BARRIER), 0,
                    other);
    return PROCEED;
}
