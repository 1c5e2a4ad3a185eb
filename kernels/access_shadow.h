/* The exact check of shared memory, for kernels whose threads only barriers order.
 *
 * Each thread counts the barriers that it has reached. Each word has a shadow with its last store,
 * and of the loads since the last barrier those of the lowest and the highest thread. Two accesses
 * with the same counts race, whatever their values and their timing.
 *
 * A block takes its shadow from a ring as it starts, and is left alone once the ring has come
 * round.
 */
#pragma once

#include "access_threads.h"

/* A stamp describes an access. Those of later counts are greater. */
enum {
    STAMP_BYTES_AT = 8,        /* below it, a hash of what was stored */
    STAMP_INSTRUCTION_AT = 12, /* counted from 1; 0 if several threads have stored the same */
    STAMP_LANE_AT = 28,
    STAMP_WARP_COUNT_AT = 33, /* since the last block barrier */
    STAMP_WARP_AT = 43,
    STAMP_BLOCK_COUNT_AT = 48,
};
#define STAMP_THREAD (UINT64_C(31) << STAMP_LANE_AT | UINT64_C(31) << STAMP_WARP_AT)
#define STAMP_INSTRUCTION (UINT64_C(0xffff) << STAMP_INSTRUCTION_AT)

/* A thread's counts stop at these, and then prove nothing. */
enum { BLOCK_COUNT_LIMIT = 0xffff, WARP_COUNT_LIMIT = 0x3ff };
enum { HASH_OF_ATOMIC = 0xff };

struct shadow_word {
    unsigned long long store;
    unsigned long long loads[2]; /* the second has its thread inverted */
};
static_assert(sizeof(shadow_word) == 4 * ACCESS_SHADOW_SCALE, "the host sizes the ring by this");

/* Each thread's counts follow it, the block's above the warp's, and then the words. */
struct shadow {
    uint32_t split_warps; /* a bit for each that has had a barrier for only some of its lanes */
    uint32_t padding;
};

#ifdef __CUDACC__
/* Only one block uses these, so its own cache will do. */
static __device__ __forceinline__ uint64_t block_load(const void *from)
{
    uint64_t value;
    asm volatile("ld.relaxed.cta.global.u64 %0, [%1];" : "=l"(value) : "l"(from) : "memory");
    return value;
}

static __device__ __forceinline__ void block_fence()
{
    asm volatile("fence.sc.cta;" ::: "memory");
}
#endif

static __device__ __forceinline__ uint32_t block_threads()
{
    return blockDim.x * blockDim.y * blockDim.z;
}

static __device__ __forceinline__ uint32_t block_tag(const access_kernel *kernel)
{
    return launch_hash(kernel) + block_number();
}

static __device__ __forceinline__ uint64_t *shadow_entry(const access_kernel *kernel)
{
    return &table_of(kernel)->shadows[block_tag(kernel) % ACCESS_SHADOWED_BLOCKS];
}

static __device__ __forceinline__ bool is_shadowed(const access_kernel *kernel)
{
    return __ldg(&kernel->is_shadowed) && __ldg(&kernel->reaches_shared) && shared_bytes(kernel) &&
           __ldg(&table_of(kernel)->shadow_granules);
}

/* NULL if the block has none, or no longer. A part of the ring is left between the oldest block and
 * the newest, for the threads that have just asked. */
static __device__ __forceinline__ shadow *shadow_of(const access_kernel *kernel)
{
    access_table *table = table_of(kernel);
    if (!is_shadowed(kernel))
        return nullptr;
    uint64_t entry = block_load(shadow_entry(kernel));
    uint32_t first = (uint32_t)(entry >> 32), granules = __ldg(&table->shadow_granules);
    if ((uint32_t)entry != block_tag(kernel) ||
        *(volatile uint32_t *)&table->shadow_taken - first > granules - granules / 8)
        return nullptr;
    return (shadow *)((char *)(table + 1) +
                      (uint64_t)(first & (granules - 1)) * ACCESS_SHADOW_GRANULE);
}

static __device__ __forceinline__ uint32_t &counts_in(shadow *own)
{
    return ((uint32_t *)(own + 1))[thread_number()];
}

static __device__ __forceinline__ uint32_t shadow_head_bytes()
{
    return sizeof(shadow) + (block_threads() + 1) / 2 * 8;
}

static __device__ __forceinline__ uint32_t shadow_bytes(const access_kernel *kernel)
{
    return shadow_head_bytes() + (shared_bytes(kernel) + 3) / 4 * (uint32_t)sizeof(shadow_word);
}

/* A block starts with these two, and a barrier after each. */
static __device__ __forceinline__ void take_shadow(const access_kernel *kernel)
{
    uint32_t granules = shadow_bytes(kernel) / ACCESS_SHADOW_GRANULE + 1;
    if (thread_number() == 0)
        *(volatile uint64_t *)shadow_entry(kernel) =
            (uint64_t)atomicAdd(&table_of(kernel)->shadow_taken, granules) << 32 |
            block_tag(kernel);
}

static __device__ __forceinline__ void clear_shadow(const access_kernel *kernel)
{
    uint64_t *words = (uint64_t *)shadow_of(kernel);
#pragma unroll 1
    for (uint32_t i = thread_number(); words && i < shadow_bytes(kernel) / sizeof *words;
         i += block_threads())
        words[i] = 0;
}

/* A barrier for a number of threads orders only those, so the block's shadow is given up. */
static __device__ __forceinline__ void count_block_barrier(const access_kernel *kernel,
                                                           uint32_t threads)
{
    shadow *own = shadow_of(kernel);
    uint32_t count = own ? (counts_in(own) >> 16) + 1 : 0;
    if (own && (threads || count == BLOCK_COUNT_LIMIT))
        *(volatile uint64_t *)shadow_entry(kernel) = ~block_tag(kernel);
    else if (own)
        counts_in(own) = count << 16;
}

static __device__ __forceinline__ void count_warp_barrier(const access_kernel *kernel,
                                                          uint32_t mask)
{
    shadow *own = shadow_of(kernel);
    if (own && ~mask)
        atomicOr_block(&own->split_warps, 1u << thread_number() / 32);
    else if (own && (uint16_t)counts_in(own) < WARP_COUNT_LIMIT)
        counts_in(own)++;
}

static __device__ __forceinline__ uint32_t stamp_field(uint64_t stamp, int first, int end)
{
    return (uint32_t)(stamp >> first) & ((1u << (end - first)) - 1);
}

static __device__ __forceinline__ bool in_one_warp(uint64_t a, uint64_t b)
{
    return !((a ^ b) >> STAMP_WARP_AT);
}

/* Whether they are two threads' accesses to the same bytes, with no barrier between. */
static __device__ __forceinline__ bool are_unordered(const shadow *own, uint64_t a, uint64_t b)
{
    if ((a ^ b) >> STAMP_BLOCK_COUNT_AT || !((a ^ b) & STAMP_THREAD) ||
        !stamp_field(a & b, STAMP_BYTES_AT, STAMP_INSTRUCTION_AT))
        return false;
    return !in_one_warp(a, b) ||
           (!((a ^ b) >> STAMP_WARP_COUNT_AT) &&
            stamp_field(a, STAMP_WARP_COUNT_AT, STAMP_WARP_AT) < WARP_COUNT_LIMIT &&
            !(block_load(own) >> thread_number() / 32 & 1));
}

static __device__ __forceinline__ bool store_the_same(uint64_t a, uint64_t b)
{
    return !((a ^ b) >> STAMP_BLOCK_COUNT_AT) && !stamp_field(a ^ b, 0, STAMP_INSTRUCTION_AT);
}

/* Each side leaves its stamp before it looks for the other's, so one of them sees the other. These
 * two return the stamp of an access that races with this one, or 0. A load's has no hash. */
static __device__ __forceinline__ uint64_t shadow_load(shadow *own, shadow_word *word,
                                                       uint64_t stamp)
{
    bool is_new = false;
#pragma unroll 1
    for (int side = 0; side < 2; side++) {
        uint64_t turned = side ? stamp ^ STAMP_THREAD : stamp, old = block_load(&word->loads[side]);
        if (!old || turned >> STAMP_LANE_AT > old >> STAMP_LANE_AT)
            is_new |= atomicMax_block(&word->loads[side], turned) < turned;
    }
    if (is_new)
        block_fence();
    uint64_t store = block_load(&word->store);
    return store & STAMP_INSTRUCTION && are_unordered(own, stamp, store) ? store : 0;
}

/* Threads may all store one value, and then each use it. Atomics and asynchronous copies only leave
 * each other alone. */
static __device__ __forceinline__ uint64_t shadow_store(shadow *own, shadow_word *word,
                                                        uint64_t stamp)
{
    uint64_t old = block_load(&word->store);
    bool is_repeat;
    for (uint64_t seen = ~old; seen != old;) {
        seen = old;
        is_repeat = store_the_same(stamp, seen) && (uint8_t)stamp != HASH_OF_ATOMIC;
        bool by_several =
            is_repeat && ((stamp ^ seen) & STAMP_THREAD || !(seen & STAMP_INSTRUCTION));
        if (store_the_same(stamp, seen) && (!is_repeat || !(seen & STAMP_INSTRUCTION)))
            break;
        if (seen & STAMP_INSTRUCTION && !is_repeat && are_unordered(own, stamp, seen))
            return seen;
        old = atomicCAS_block(&word->store, seen, by_several ? stamp & ~STAMP_INSTRUCTION : stamp);
    }
    block_fence();
#pragma unroll 1
    for (int side = 0; side < 2 && !is_repeat; side++) {
        uint64_t load = block_load(&word->loads[side]) ^ (side ? STAMP_THREAD : 0);
        if (are_unordered(own, stamp, load))
            return load;
    }
    return 0;
}

/* Never 0, which tells a store's stamp from a load's. */
static __device__ __forceinline__ uint32_t stored_hash(const void *data, uint32_t size, uint32_t at)
{
    uint32_t value = size == 1   ? *(const uint8_t *)data
                     : size == 2 ? *(const uint16_t *)data
                                 : ((const uint32_t *)data)[at / 4];
    return (scramble(value) >> 16) % (HASH_OF_ATOMIC - 1) + 1;
}

/* The access is aligned, and `offset` is within the block's shared memory. */
static __device__ __noinline__ void shadow_access(const access_kernel *kernel, uint64_t pc,
                                                  uint32_t offset, uint32_t size, uint32_t flags,
                                                  const void *data)
{
    shadow *own = shadow_of(kernel);
    if (!own)
        return;
    uint32_t counts = counts_in(own), number = thread_number();
    uint64_t stamp = (uint64_t)(counts >> 16) << STAMP_BLOCK_COUNT_AT |
                     (uint64_t)(number / 32) << STAMP_WARP_AT |
                     (uint64_t)(uint16_t)counts << STAMP_WARP_COUNT_AT |
                     (uint64_t)(number % 32) << STAMP_LANE_AT |
                     trail_from(kernel, pc) % (1 << TRAIL_THREAD_AT) << STAMP_INSTRUCTION_AT;
    uint32_t used = flags & IS_WRITE || !data ? ~0u : *(const uint32_t *)data, at = 0;
    uint64_t other = 0;
#pragma unroll 1
    for (; at < size; at += 4) {
        shadow_word *word = (shadow_word *)((char *)own + shadow_head_bytes()) + (offset + at) / 4;
        uint32_t bytes = ((size < 4 ? (1u << size) - 1 : 15) & used >> at)
                         << offset % 4 << STAMP_BYTES_AT;
        if (flags & IS_WRITE)
            other = shadow_store(own, word,
                                 stamp | bytes |
                                     (flags & IS_READ || !data ? (uint32_t)HASH_OF_ATOMIC
                                                               : stored_hash(data, size, at)));
        else if (bytes)
            other = shadow_load(own, word, stamp | bytes);
        if (other)
            break;
    }
    access_reason reason = in_one_warp(stamp, other) ? ACCESS_UNORDERED_LANES : ACCESS_UNORDERED;
    if (!other || !is_first_in_launch(kernel, pc, reason))
        return;
    number = stamp_field(other, STAMP_WARP_AT, STAMP_BLOCK_COUNT_AT) * 32 +
             stamp_field(other, STAMP_LANE_AT, STAMP_WARP_COUNT_AT);
    report_with(kernel, pc, offset + at,
                describe(size < 4 ? size : 4, flags, ACCESS_IN_SHARED, reason),
                shared_bytes(kernel),
                stamp_field(other, STAMP_INSTRUCTION_AT, STAMP_LANE_AT) |
                    number << TRAIL_THREAD_AT | ((uint8_t)other ? 0 : TRAIL_OF_LOAD));
}

static __device__ __forceinline__ void shadow_shared(const access_kernel *kernel, uint64_t pc,
                                                     uint32_t address, uint32_t size,
                                                     uint32_t flags, const void *data)
{
    uint32_t offset = (address & WINDOW_MASK) - __ldg(&kernel->shared_base);
    if (__ldg(&kernel->is_shadowed) && !(flags & IS_PREFETCH) && !misaligned(address, size) &&
        is_own_code(kernel, pc) && offset < shared_bytes(kernel) &&
        offset + size <= shared_bytes(kernel))
        shadow_access(kernel, pc, offset, size, flags, data);
}

#ifdef __CUDACC__
PATCH gpuguard_race_enter(uint64_t user, uint64_t pc)
{
    const access_kernel *kernel;
    if (unwrap(user, kernel) && is_shadowed(kernel) && is_own_code(kernel, pc)) {
        take_shadow(kernel);
        __syncthreads();
        clear_shadow(kernel);
        __syncthreads();
    }
    return gpuguard_fill_shared(user, pc);
}
#endif
