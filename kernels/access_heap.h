/* The patches that follow malloc and free in a kernel. access.cu includes this.
 *
 * The host never sees those calls, so the bounds live in the device's copy of the table: one entry
 * for each granule of 16 bytes, chosen by its address. An entry that another granule has taken
 * over says nothing, so in a heap that is larger than the table an error can only be missed. */
#pragma once

constexpr uint32_t GRANULE_BYTES = 16;

/* An entry is a tag from the granule's address, and a state with these parts. */
constexpr uint32_t GRANULE_USED = 31; /* how many of its bytes the buffer has; none in a red zone */
constexpr uint32_t GRANULE_FIRST = 32; /* of its buffer; a red zone with it lies before one */
constexpr uint32_t GRANULE_LAST = 64, GRANULE_FREED = 128, GRANULE_STATE = 255;
constexpr uint32_t GRANULE_UNKNOWN = GRANULE_FREED; /* no entry has that bit alone */

static __device__ __forceinline__ uint32_t *granule_entry(const access_kernel *kernel,
                                                          uint64_t address)
{
    return &table_of(kernel)->heap[address / GRANULE_BYTES % ACCESS_HEAP_GRANULES];
}

/* Never 0, so that it fits no empty entry. */
static __device__ __forceinline__ uint32_t granule_tag(uint64_t address)
{
    return ((uint32_t)(address / GRANULE_BYTES / ACCESS_HEAP_GRANULES) % 0xffffff + 1) << 8;
}

static __device__ __forceinline__ uint32_t granule_state(const access_kernel *kernel,
                                                         uint64_t address)
{
    uint32_t state = *(volatile uint32_t *)granule_entry(kernel, address) ^ granule_tag(address);
    return state <= GRANULE_STATE ? state : GRANULE_UNKNOWN;
}

static __device__ __forceinline__ void granule_set(const access_kernel *kernel, uint64_t address,
                                                   uint32_t state)
{
    *(volatile uint32_t *)granule_entry(kernel, address) = granule_tag(address) | state;
}

static __device__ __forceinline__ bool granule_is_live(uint32_t state)
{
    return state & GRANULE_USED && !(state & GRANULE_FREED);
}

/* Steps to the buffer's granule that has the flag `edge`. Returns 0 if one on the way is missing.
 */
static __device__ __forceinline__ uint64_t granule_walk(const access_kernel *kernel,
                                                        uint64_t granule, uint32_t edge)
{
    for (;; granule += edge == GRANULE_LAST ? GRANULE_BYTES : -(uint64_t)GRANULE_BYTES) {
        uint32_t state = granule_state(kernel, granule);
        if (!(state & GRANULE_USED))
            return 0;
        if (state & edge)
            return granule;
    }
}

/* Adds the buffer that the address belongs to, if all of that is still known. */
static __device__ __noinline__ int report_on_heap(const access_kernel *kernel, uint64_t pc,
                                                  uint64_t address, uint32_t description)
{
    uint64_t granule = address & ~(uint64_t)(GRANULE_BYTES - 1);
    uint32_t state = granule_state(kernel, granule);
    if (!(state & GRANULE_USED))
        granule += state & GRANULE_FIRST ? GRANULE_BYTES : -(uint64_t)GRANULE_BYTES;
    uint64_t first = granule_walk(kernel, granule, GRANULE_FIRST);
    uint64_t last = first ? granule_walk(kernel, first, GRANULE_LAST) : 0;
    uint32_t size =
        last ? (uint32_t)(last - first) + (granule_state(kernel, last) & GRANULE_USED) : 0;
    report_with(kernel, pc, address, description, size, first);
    return PROCEED;
}

/* Returns ACCESS_REASONS if nothing is known against the access. */
static __device__ __forceinline__ access_reason heap_objection(const access_kernel *kernel,
                                                               uint64_t address, uint32_t size,
                                                               uint32_t flags)
{
    uint32_t state = granule_state(kernel, address), used = state & GRANULE_USED;
    uint32_t offset = address % GRANULE_BYTES;
    if (state == GRANULE_UNKNOWN)
        return ACCESS_REASONS;
    if (state & GRANULE_FREED)
        return ACCESS_HEAP_FREED;
    bool may_be_narrow_atomic = size == 4 && flags & IS_READ && offset < used;
    return offset + size <= used || may_be_narrow_atomic ? ACCESS_REASONS
                                                         : ACCESS_HEAP_OUT_OF_BOUNDS;
}

/* Never over a live buffer's granule, nor over an entry that may have replaced one. */
static __device__ __forceinline__ void add_red_zone(const access_kernel *kernel, uint64_t address,
                                                    uint32_t state)
{
    uint32_t *entry = granule_entry(kernel, address), tag = granule_tag(address);
    uint32_t old = *(volatile uint32_t *)entry;
    if (!old || ((old ^ tag) <= GRANULE_STATE && !granule_is_live(old)))
        atomicCAS(entry, old, tag | state);
}

/* It is called after malloc has returned. */
PATCH gpuguard_malloc(uint64_t user, uint64_t, uint64_t address, uint64_t size)
{
    const access_kernel *kernel;
    if (!unwrap(user, kernel) || !address || !size)
        return PROCEED;
    uint64_t end = address + size, granule = address;
#pragma unroll 1
    for (; granule < end; granule += GRANULE_BYTES) {
        granule_set(kernel, granule,
                    (granule == address ? GRANULE_FIRST : 0) |
                        (end - granule <= GRANULE_BYTES ? GRANULE_LAST | (uint32_t)(end - granule)
                                                        : GRANULE_BYTES));
    }
    add_red_zone(kernel, address - GRANULE_BYTES, GRANULE_FIRST);
    add_red_zone(kernel, granule, 0);
    return PROCEED;
}

/* It is called before free, so the marks are out before malloc can hand the memory out again. */
PATCH gpuguard_free(uint64_t user, uint64_t pc, uint64_t address)
{
    const access_kernel *kernel;
    uint32_t state = unwrap(user, kernel) ? granule_state(kernel, address) : GRANULE_UNKNOWN;
    if (!(state & GRANULE_USED))
        return PROCEED;
    bool is_start = state & GRANULE_FIRST && address % GRANULE_BYTES == 0;
    if (!is_start || state & GRANULE_FREED)
        return report_on_heap(kernel, pc, address,
                              describe(0, 0, ACCESS_IN_GLOBAL,
                                       is_start ? ACCESS_HEAP_DOUBLE_FREE : ACCESS_HEAP_BAD_FREE));
#pragma unroll 1
    for (uint64_t granule = address; granule_is_live(state);) {
        granule_set(kernel, granule, state | GRANULE_FREED);
        granule += GRANULE_BYTES;
        state = state & GRANULE_LAST ? GRANULE_UNKNOWN : granule_state(kernel, granule);
    }
    __threadfence();
    return PROCEED;
}
