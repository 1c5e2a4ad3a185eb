/* The patches of --checks=init, streams and views. access.cu ends by including this. They take
 * the place of its own, and check the bounds too, so that plain --thorough does not pay for them.
 */
#pragma once

static __device__ __forceinline__ uint32_t checks_of(const access_kernel *kernel)
{
    return __ldg(&table_of(kernel)->checks);
}

static __device__ __forceinline__ uint32_t thread_number()
{
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
}

/* Once for each instruction and launch, since a library may load such memory in every thread. The
 * others wait until that report is out, as what they load may make them kill the context. */
static __device__ __forceinline__ bool is_first_unwritten(const access_kernel *kernel, uint64_t pc)
{
    uint64_t written = key_of(pc, 0, ACCESS_UNWRITTEN), begun = ~written;
    volatile uint64_t *mark = mark_of(kernel, written, ACCESS_UNWRITTEN);
    uint64_t seen = *mark;
    if (seen != written && seen != begun) {
        *mark = begun;
        return true;
    }
    for (int spin = 0; *mark == begun && spin < 10000; spin++)
        continue;
    return false;
}

/* From the cache, which may be stale. */
static __device__ __forceinline__ bool may_be_unwritten(uint64_t address)
{
    return *(const uint32_t *)(address & ~UINT64_C(3)) == ACCESS_UNWRITTEN_WORD;
}

static __device__ __forceinline__ bool holds_pattern(uint64_t word)
{
    return *(const volatile uint32_t *)word == ACCESS_UNWRITTEN_WORD;
}

/* One word can have the pattern by chance. So its neighbour has to have it too, unless the word is
 * the buffer's first or last: there are too few of those for chance to matter. */
static __device__ __forceinline__ bool is_unwritten(uint64_t address, uint32_t size, uint64_t begin,
                                                    uint64_t end)
{
    uint64_t word = address & ~UINT64_C(3), after = word;
    for (; after < address + size; after += 4) {
        if (after + 4 > end || !holds_pattern(after))
            return false;
    }
    return size > 4 || word < begin + 4 || after + 4 > end || holds_pattern(word - 4) ||
           holds_pattern(after);
}

static __device__ __forceinline__ access_footprint *footprint_of(const access_kernel *kernel,
                                                                 uint64_t begin)
{
    uint32_t place = (uint32_t)(begin >> 9 ^ begin >> 33) * 0x9e3779b1 >> 16;
#pragma unroll 1
    for (uint32_t probe = 0; probe < FOOTPRINT_PROBES; probe++) {
        access_footprint *footprint =
            &table_of(kernel)->footprints[(place + probe) % FOOTPRINT_BUFFERS];
        uint64_t owner = footprint->begin;
        if (owner == 0)
            owner = atomicCAS(&footprint->begin, 0, begin);
        if (owner == 0 || owner == begin)
            return footprint;
    }
    return nullptr;
}

/* An atomic counts as a read, since two of them do not race. Bits are only ever set, so a stale
 * load costs no more than a needless atomic. */
static __device__ __forceinline__ void add_to_footprint(const access_kernel *kernel, uint64_t begin,
                                                        uint32_t bit, uint32_t size, uint32_t flags)
{
    access_footprint *footprint = footprint_of(kernel, begin);
    if (!footprint)
        return;
    uint32_t *word =
        &footprint->bytes[flags & IS_READ ? FOOTPRINT_READ : FOOTPRINT_WRITTEN][bit / 32];
    uint32_t mask = (size < 32 ? (1u << size) - 1 : ~0u) << bit % 32;
    if ((*word & mask) != mask)
        atomicOr(word, mask);
    if (flags & IS_READ && flags & IS_WRITE && !footprint->has_atomics)
        footprint->has_atomics = 1;
}

/* `begin` may have FOOTPRINT_POOLED. */
static __device__ __noinline__ void follow(const access_kernel *kernel, uint64_t begin,
                                           uint32_t bit, uint32_t size, uint32_t flags)
{
    volatile access_table *table = table_of(kernel);
    if (bit == FOOTPRINT_UNSAMPLED)
        return;
    bool is_early = table->early.is_early;
    if (is_early)
        table->early.accesses = random_bits();
#pragma unroll 1
    for (uint32_t early = 0; early <= is_early; early++)
        add_to_footprint(kernel, begin | early * FOOTPRINT_EARLY, bit, size, flags);
}

static __device__ __forceinline__ bool holds(const access_bounds &range, uint64_t address)
{
    return address >= load(range.begin) && address < load(range.end);
}

static __device__ __forceinline__ bool turn_has_ranges(const access_kernel *kernel)
{
    return __ldg(&table_of(kernel)->turn.view_count) | __ldg(&table_of(kernel)->turn.tensor_count);
}

/* A patch does not know which argument an address came from, so any view of the storage will do. */
static __device__ __noinline__ bool leaves_views(const access_turn *turn, uint64_t address,
                                                 uint32_t size)
{
    bool in_storage = false;
#pragma unroll 1
    for (uint32_t i = 0; i < turn->view_count; i++) {
        if (view_holds(&turn->views[i], address, size))
            return false;
        in_storage |= holds(turn->storages[i], address);
    }
    return in_storage;
}

static __device__ __forceinline__ void follow_tensor(const access_kernel *kernel, uint64_t address,
                                                     uint32_t size, uint32_t flags)
{
    const access_turn *turn = &table_of(kernel)->turn;
    const access_bounds *tensor = turn->tensors, *end = tensor + turn->tensor_count;
#pragma unroll 1
    while (tensor < end && !holds(*tensor, address))
        tensor++;
    if (tensor < end)
        follow(kernel, tensor->begin | FOOTPRINT_POOLED,
               footprint_bit(address - tensor->begin, tensor->end - tensor->begin), size, flags);
}

/* The access lies within the bounds of its unit. */
static __device__ __noinline__ void examine(const access_kernel *kernel, uint64_t pc,
                                            uint64_t address, uint32_t size, uint32_t flags,
                                            const void *data)
{
    if (flags & IS_PREFETCH)
        return;
    ulonglong2 bounds = bounds_at(table_of(kernel), address);
    uint64_t end = bounds.y & ~ACCESS_LOOK_CLOSER;
    uint32_t used = used_size(size, flags, data);
    if (checks_of(kernel) & ACCESS_CHECK_STREAMS && end == bounds.y)
        follow(kernel, bounds.x, footprint_bit(address - bounds.x, end - bounds.x), used, flags);
    if (turn_has_ranges(kernel)) {
        follow_tensor(kernel, address, used, flags);
        if (leaves_views(&table_of(kernel)->turn, address, used))
            report(kernel, pc, address,
                   describe(used, flags, ACCESS_IN_GLOBAL, ACCESS_OUTSIDE_VIEW), 0);
    }
    if (checks_of(kernel) & ACCESS_CHECK_INIT && flags & IS_READ && may_be_unwritten(address) &&
        is_unwritten(address, used, bounds.x, end) && is_first_unwritten(kernel, pc))
        report(kernel, pc, address, describe(used, 0, ACCESS_IN_GLOBAL, ACCESS_UNWRITTEN), 0);
}

/* Apart from the above, so that their stacks do not add up. */
static __device__ __noinline__ int examine_among_poison(const access_kernel *kernel, uint64_t pc,
                                                        uint64_t address, uint32_t size,
                                                        uint32_t flags, const void *data)
{
    examine(kernel, pc, address, size, flags, data);
    return look_closer(kernel, pc, address, size, flags, data);
}

/* `certain` is how many of its bytes the access is sure to touch. */
static __device__ __forceinline__ int check_global(const access_kernel *kernel, uint64_t pc,
                                                   uint64_t address, uint32_t size,
                                                   uint32_t certain, uint32_t flags,
                                                   const void *data)
{
    ulonglong2 bounds = bounds_at(table_of(kernel), address);
    uint64_t end = bounds.y & ~ACCESS_LOOK_CLOSER;
    if (address < bounds.x || address >= end || end - address < certain ||
        misaligned(address, certain))
        return look_closer(kernel, pc, address, size, flags, data);
    if (end != bounds.y)
        return examine_among_poison(kernel, pc, address, size, flags, data);
    if (!turn_has_ranges(kernel) &&
        footprint_bit(address - bounds.x, end - bounds.x) == FOOTPRINT_UNSAMPLED &&
        !(flags & IS_READ && may_be_unwritten(address)))
        return PROCEED;
    examine(kernel, pc, address, size, flags, data);
    return PROCEED;
}

PATCH gpuguard_checked_global(uint64_t user, uint64_t pc, uint64_t address, uint32_t size,
                              uint32_t flags, const void *data)
{
    const access_kernel *kernel;
    return unwrap(user, kernel) ? check_global(kernel, pc, address, size, size, flags, data)
                                : PROCEED;
}

PATCH gpuguard_checked_async_source(uint64_t user, uint64_t pc, uint64_t source, uint32_t,
                                    uint32_t size)
{
    const access_kernel *kernel;
    if (!source || !unwrap(user, kernel))
        return PROCEED;
    return check_global(kernel, pc, source, size, 1, IS_READ | ONLY_FIRST_BYTE, nullptr);
}

PATCH gpuguard_checked_async_copy(uint64_t user, uint64_t pc, uint64_t source, uint32_t target,
                                  uint32_t size)
{
    const access_kernel *kernel;
    if (!unwrap(user, kernel))
        return PROCEED;
    check_shared(kernel, pc, target, size, IS_WRITE);
    return source ? check_global(kernel, pc, source, size, 1, IS_READ | ONLY_FIRST_BYTE, nullptr)
                  : PROCEED;
}

/* The end of the shared memory that a patch may touch, or 0. A child kernel's size is not known. */
static __device__ __forceinline__ uint32_t reachable_shared_end(const access_kernel *kernel,
                                                                uint64_t pc)
{
    bool reachable = __ldg(&kernel->reaches_shared) && is_own_code(kernel, pc);
    return reachable ? (__ldg(&kernel->shared_base) + shared_bytes(kernel)) / 4 * 4 : 0;
}

/* The end of the shared memory that gets the pattern, or 0. */
static __device__ __forceinline__ uint32_t filled_end(const access_kernel *kernel, uint64_t pc)
{
    return checks_of(kernel) & ACCESS_CHECK_INIT ? reachable_shared_end(kernel, pc) : 0;
}

static __device__ __forceinline__ bool shared_holds_pattern(uint32_t word)
{
    return shared_word(word) == ACCESS_UNWRITTEN_WORD;
}

#ifdef __CUDACC__
/* Every thread of a block comes here before it runs any of the kernel. */
PATCH gpuguard_fill_shared(uint64_t user, uint64_t pc)
{
    const access_kernel *kernel;
    if (!unwrap(user, kernel))
        return PROCEED;
    uint32_t begin = __ldg(&kernel->shared_base), end = filled_end(kernel, pc);
    if (end <= begin)
        return PROCEED;
    for (uint32_t word = begin + 4 * thread_number(); word < end;
         word += 4 * blockDim.x * blockDim.y * blockDim.z)
        asm volatile("st.volatile.shared.u32 [%0], %1;" : : "r"(word), "r"(ACCESS_UNWRITTEN_WORD));
    __syncthreads();
    return PROCEED;
}
#endif

/* As is_unwritten, but shared memory is used so often that its edges get no exception. */
static __device__ __noinline__ int examine_shared(const access_kernel *kernel, uint64_t pc,
                                                  uint32_t address, uint32_t size)
{
    uint32_t begin = __ldg(&kernel->shared_base), end = filled_end(kernel, pc);
    uint32_t word = address & ~3u, after = word;
    for (; after < address + size; after += 4) {
        if (after < begin || after >= end || !shared_holds_pattern(after))
            return PROCEED;
    }
    bool confirmed = size > 4 || end - begin == 4 ||
                     (word > begin && shared_holds_pattern(word - 4)) ||
                     (after < end && shared_holds_pattern(after));
    if (confirmed && is_first_unwritten(kernel, pc))
        report(kernel, pc, address - begin, describe(size, 0, ACCESS_IN_SHARED, ACCESS_UNWRITTEN),
               end - begin);
    return PROCEED;
}

static __device__ __forceinline__ int check_shared_and_init(const access_kernel *kernel,
                                                            uint64_t pc, uint32_t address,
                                                            uint32_t size, uint32_t flags,
                                                            const void *data)
{
    if (misaligned(address, size)) {
        report(kernel, pc, address, describe(size, flags, ACCESS_IN_SHARED, ACCESS_MISALIGNED), 0);
        return PROCEED;
    }
    uint32_t used = used_size(size, flags, data), offset = address & WINDOW_MASK;
    if (flags & IS_READ && offset + used <= filled_end(kernel, pc) &&
        shared_holds_pattern(offset & ~3u))
        return examine_shared(kernel, pc, offset, used);
    check_shared(kernel, pc, offset, used, flags);
    return PROCEED;
}

PATCH gpuguard_checked_shared(uint64_t user, uint64_t pc, uint64_t address, uint32_t size,
                              uint32_t flags, const void *data)
{
    const access_kernel *kernel;
    return unwrap(user, kernel)
               ? check_shared_and_init(kernel, pc, (uint32_t)address, size, flags, data)
               : PROCEED;
}
