/* The patches of --thorough, which the Sanitizer API calls before each memory access. They let
 * every access go ahead, so the hardware gives the program the error that it would have had.
 *
 * A patch has 24 registers, and saves those of its slow path on every path. So that path is one
 * call, with nothing left to do after it. Its calls have about 400 bytes of stack in all. */
#include "access.h"

enum { PROCEED = 0, WINDOW_MASK = 0xffffff, BULK_BLOCK = 16, TRACE_PROBES = 4 };
enum { IS_READ = 1, IS_WRITE = 2, IS_PREFETCH = 8 };     /* an atomic both reads and writes */
enum { ONLY_FIRST_BYTE = 1 << 30, IN_SHARED = 1 << 29 }; /* flags of our own */

#ifdef __CUDACC__
#define SPECIAL_REGISTER(name)                                                                     \
    static __device__ __forceinline__ uint32_t name()                                              \
    {                                                                                              \
        uint32_t value;                                                                            \
        asm("mov.u32 %0, %%" #name ";" : "=r"(value));                                             \
        return value;                                                                              \
    }
SPECIAL_REGISTER(dynamic_smem_size)
SPECIAL_REGISTER(total_smem_size) /* rounded up to the unit that it is allocated in */

static __device__ __forceinline__ uint32_t own_stack_pointer()
{
    uint64_t pointer;
    asm volatile("stacksave.u64 %0;" : "=l"(pointer));
    return (uint32_t)pointer & WINDOW_MASK;
}

/* The same in the threads of a warp that run together, so that they stay together. */
static __device__ __forceinline__ uint32_t random_bits()
{
    return (uint32_t)clock() * 0x9e3779b1;
}

static __device__ __forceinline__ uint32_t shared_word(uint32_t address)
{
    uint32_t value;
    asm volatile("ld.volatile.shared.u32 %0, [%1];" : "=r"(value) : "r"(address));
    return value;
}
#endif

static __device__ __forceinline__ uint64_t load(const uint64_t &value)
{
    return __ldg((const unsigned long long *)&value);
}

static __device__ __forceinline__ access_table *table_of(const access_kernel *kernel)
{
    return (access_table *)((uint64_t)kernel & ~(ACCESS_TABLE_ALIGNMENT - 1));
}

static __device__ __forceinline__ const access_kernel *in_original(const access_kernel *kernel)
{
    return (const access_kernel *)(load(table_of(kernel)->original) +
                                   (uint64_t)kernel % ACCESS_TABLE_ALIGNMENT);
}

/* False if the kernel is not to be checked. */
static __device__ __forceinline__ bool unwrap(uint64_t user, const access_kernel *&kernel)
{
    kernel = (const access_kernel *)(user ^ ACCESS_SEAL);
    return user >> 48 == ACCESS_SEAL >> 48;
}

/* What a report says besides the place, in one register. */
static __device__ __forceinline__ uint32_t describe(uint32_t size, uint32_t flags, uint32_t space,
                                                    access_reason reason)
{
    return size << 8 | reason << 3 | space << 1 | (flags & IS_WRITE ? 1 : 0);
}

static __device__ __forceinline__ uint64_t key_of(uint64_t pc, uint64_t address, uint32_t reason)
{
    return (reason == ACCESS_FIRST_IN_REGION ? address / ACCESS_REGION_BYTES : pc) * 16 + reason;
}

static __device__ __forceinline__ uint32_t place_of(uint64_t key)
{
    return (uint32_t)(key >> 4) * 0x9e3779b1 >> 16;
}

/* Holds the key of a site that is written only once, from when that has been done. */
static __device__ __forceinline__ volatile uint64_t *mark_of(const access_kernel *kernel,
                                                             uint64_t key, uint32_t reason)
{
    access_table *table = table_of(kernel);
    return reason == ACCESS_UNWRITTEN ? &table->unwritten[place_of(key) % ACCESS_UNWRITTEN_SITES]
                                      : &table->traced[place_of(key) % ACCESS_TRACED];
}

static __device__ __forceinline__ void write_site(const access_kernel *kernel, uint64_t pc,
                                                  uint64_t address, uint32_t description,
                                                  uint32_t limit, uint64_t detail)
{
    uint32_t reason = description >> 3 & 31;
    /* A thread that knows more gets a site of its own, even if it is not the first. */
    uint64_t key = key_of(pc, address, reason) | (uint64_t)(detail != 0) << 63;
    bool is_trace = reason >= ACCESS_FIRST_IN_REGION;
    volatile uint64_t *mark = mark_of(kernel, key, reason);
    if (is_trace && *mark)
        return;
    uint32_t node = __ldg(&table_of(kernel)->turn.node);
    kernel = in_original(kernel);
    access_table *table = table_of(kernel);
    for (uint32_t probe = 0; probe < ACCESS_SITES && !(is_trace && probe == TRACE_PROBES);
         probe++) {
        access_site *site =
            (is_trace ? table->traces : table->sites) + (place_of(key) + probe) % ACCESS_SITES;
        volatile access_site *seen = site;
        uint64_t owner = seen->key;
        if (owner == 0)
            owner = atomicCAS(&site->key, 0, key);
        if (owner != 0 && owner != key)
            continue;
        if (!is_trace && seen->count < ACCESS_COUNT_LIMIT)
            atomicAdd(&site->count, 1);
        if (owner == 0) {
            seen->pc = pc;
            seen->kernel = (uint64_t)kernel;
            seen->address = address;
            seen->detail = detail;
            seen->size = description >> 8;
            seen->limit = limit;
            seen->is_write = description & 1;
            seen->space = description >> 1 & 3;
            seen->reason = reason;
            seen->node = node;
            seen->block[0] = blockIdx.x, seen->block[1] = blockIdx.y, seen->block[2] = blockIdx.z;
            seen->thread[0] = threadIdx.x, seen->thread[1] = threadIdx.y,
            seen->thread[2] = threadIdx.z;
            seen->grid_size[0] = gridDim.x, seen->grid_size[1] = gridDim.y;
            seen->block_size[0] = blockDim.x, seen->block_size[1] = blockDim.y;
            __threadfence_system();
            seen->ready = 1;
            *(volatile uint32_t *)&table->has_sites = 1;
            __threadfence_system();
        }
        /* This access may kill the context, so the first thread's report must be out before it. */
        for (int spin = 0; !seen->ready && spin < 1000; spin++)
            continue;
        break;
    }
    if (is_trace || reason == ACCESS_UNWRITTEN)
        *mark = key;
}

static __device__ __noinline__ void report(const access_kernel *kernel, uint64_t pc,
                                           uint64_t address, uint32_t description, uint32_t limit)
{
    write_site(kernel, pc, address, description, limit, 0);
}

/* Apart from the above, which would otherwise need more registers on the common paths. */
static __device__ __noinline__ void report_with(const access_kernel *kernel, uint64_t pc,
                                                uint64_t address, uint32_t description,
                                                uint32_t limit, uint64_t detail)
{
    write_site(kernel, pc, address, description, limit, detail);
}

#define PATCH extern "C" __device__ __noinline__ int

#include "access_heap.h"

/* `size` is at most 16, and the access is aligned to it. */
static __device__ __forceinline__ bool poisoned(const access_table *table, uint64_t address,
                                                uint32_t size)
{
    uint64_t page = address / ACCESS_PAGE_BYTES;
    uint32_t first = ACCESS_FIRST_WAY(page), offset = address % ACCESS_PAGE_BYTES;
#pragma unroll 1
    for (uint32_t way = first; way < first + ACCESS_WAYS; way++) {
        uint64_t held = load(table->pages[way]);
        if (held == page)
            return __ldg(&table->poison[way][offset / 32]) >> offset % 32 & ((1u << size) - 1);
        if (held == 0)
            break;
    }
    return false;
}

static __device__ __forceinline__ bool marked(const access_table *table, uint64_t address,
                                              uint32_t size)
{
    uint32_t count = __ldg(&table->mark_count), at = 0;
#pragma unroll 1
    for (uint32_t left = count; left > 1; left -= left / 2)
        at += load(table->marks[at + left / 2].begin) < address + size ? left / 2 : 0;
    return count && load(table->marks[at].begin) < address + size &&
           address < load(table->marks[at].end);
}

/* For an address outside the arena, these are the bounds of some unit inside it. */
static __device__ __forceinline__ ulonglong2 bounds_at(const access_table *table, uint64_t address)
{
    return __ldg((const ulonglong2 *)&table->units[ACCESS_UNIT(address)]);
}

static __device__ __noinline__ bool forbids(const access_table *table, uint64_t address,
                                            uint32_t size)
{
    if (address - load(table->arena_start) < load(table->arena_size)) {
        ulonglong2 bounds = bounds_at(table, address);
        if (address < bounds.x || address + size > (bounds.y & ~ACCESS_LOOK_CLOSER))
            return true;
        if (!(bounds.y & ACCESS_LOOK_CLOSER))
            return false;
    } else if (address - load(table->poison_start) >= load(table->poison_size)) {
        return address < ACCESS_NULL_BYTES || address >> 57;
    }
    return poisoned(table, address, size) || marked(table, address, size);
}

static __device__ __forceinline__ bool forbidden(const access_kernel *kernel, uint64_t address,
                                                 uint32_t size)
{
    return forbids(table_of(kernel), address, size) &&
           forbids(table_of(in_original(kernel)), address, size);
}

/* Nearly every access ends here, after one load. ACCESS_LOOK_CLOSER makes the end negative. */
static __device__ __forceinline__ bool plainly_allowed(const access_kernel *kernel,
                                                       uint64_t address, uint32_t size)
{
    ulonglong2 bounds = bounds_at(table_of(kernel), address);
    return (int64_t)address >= (int64_t)bounds.x && (int64_t)address <= (int64_t)(bounds.y - size);
}

static __device__ __forceinline__ bool misaligned(uint64_t address, uint32_t size)
{
    return (uint32_t)address & (size - 1);
}

/* For an access that leaves its bounds. */
static __device__ __forceinline__ access_reason reason_for(uint32_t size, uint32_t flags,
                                                           bool begins_inside)
{
    if (size != 4 || !begins_inside || !(flags & IS_READ))
        return ACCESS_OUT_OF_BOUNDS;
    return flags & IS_WRITE ? ACCESS_WORD_ATOMIC : ACCESS_WORD_READ;
}

static __device__ __forceinline__ uint32_t shared_bytes(const access_kernel *kernel)
{
    uint32_t dynamic = dynamic_smem_size(), fixed = __ldg(&kernel->shared_bytes);
    return dynamic ? (fixed + 15) / 16 * 16 + dynamic : fixed;
}

static __device__ __forceinline__ bool is_own_code(const access_kernel *kernel, uint64_t pc)
{
    return pc - load(kernel->pc) < __ldg(&kernel->code_bytes);
}

/* A kernel that the device launches gets its parent's data. Only the hardware knows its size. */
static __device__ __forceinline__ uint32_t shared_bytes_at(const access_kernel *kernel, uint64_t pc)
{
    return is_own_code(kernel, pc) ? shared_bytes(kernel) : total_smem_size();
}

static __device__ __noinline__ void look_closer_at_shared(const access_kernel *kernel, uint64_t pc,
                                                          uint32_t address, uint32_t size,
                                                          uint32_t flags)
{
    if (address + size <= __ldg(&kernel->shared_base) + shared_bytes_at(kernel, pc))
        return;
    const access_kernel *original = in_original(kernel);
    uint32_t base = __ldg(&original->shared_base), limit = shared_bytes_at(original, pc);
    access_reason reason = reason_for(size, flags, address < base + limit);
    if (address + size > base + limit)
        report(kernel, pc, address - base, describe(size, flags, ACCESS_IN_SHARED, reason), limit);
}

static __device__ __forceinline__ void check_shared(const access_kernel *kernel, uint64_t pc,
                                                    uint32_t address, uint32_t size, uint32_t flags)
{
    address &= WINDOW_MASK; /* the top byte names a block of the cluster */
    if (address + size > __ldg(&kernel->shared_base) + shared_bytes(kernel))
        look_closer_at_shared(kernel, pc, address, size, flags);
}

static __device__ __forceinline__ void check_bulk(const access_kernel *kernel, uint64_t pc,
                                                  uint64_t address, uint32_t blocks, uint32_t flags)
{
    if (!blocks)
        return;
    uint64_t last = address + (blocks - 1) * BULK_BLOCK;
    bool first_is_bad = forbidden(kernel, address, BULK_BLOCK);
    if (first_is_bad || forbidden(kernel, last, BULK_BLOCK))
        report(kernel, pc, first_is_bad ? address : last,
               describe(BULK_BLOCK, flags, ACCESS_IN_GLOBAL, ACCESS_OUT_OF_BOUNDS), 0);
}

/* The compiler may widen a load, and then says which bytes it uses. */
static __device__ __forceinline__ uint32_t used_size(uint32_t size, uint32_t flags,
                                                     const void *data)
{
    if (flags & ONLY_FIRST_BYTE)
        return 1;
    uint32_t used = flags & IS_WRITE || !data ? 0 : *(const uint32_t *)data & ((1u << size) - 1);
    return used ? 32 - __clz(used) : size;
}

static __device__ __noinline__ int look_closer(const access_kernel *kernel, uint64_t pc,
                                               uint64_t address, uint32_t size, uint32_t flags,
                                               const void *data)
{
    const access_table *table = table_of(kernel);
    access_reason reason;
    if (flags & IS_PREFETCH)
        return PROCEED;
    if (misaligned(address, size))
        reason = ACCESS_MISALIGNED;
    else if (forbidden(kernel, address, used_size(size, flags, data)))
        reason = reason_for(size, flags, !forbidden(kernel, address, 1));
    else if (address - load(table->arena_start) < load(table->arena_size))
        return PROCEED;
    else if ((reason = heap_objection(kernel, address, used_size(size, flags, data), flags)) !=
             ACCESS_REASONS)
        return report_on_heap(kernel, pc, address, describe(size, flags, ACCESS_IN_GLOBAL, reason));
    else
        reason = ACCESS_FIRST_IN_REGION;
    report(kernel, pc, address, describe(size, flags, ACCESS_IN_GLOBAL, reason), 0);
    return PROCEED;
}

static __device__ __forceinline__ int check_bounds(const access_kernel *kernel, uint64_t pc,
                                                   uint64_t address, uint32_t size, uint32_t flags,
                                                   const void *data)
{
    if (plainly_allowed(kernel, address, size) && !misaligned(address, size))
        return PROCEED;
    return look_closer(kernel, pc, address, size, flags, data);
}

PATCH gpuguard_global(uint64_t user, uint64_t pc, uint64_t address, uint32_t size, uint32_t flags,
                      const void *data)
{
    const access_kernel *kernel;
    return unwrap(user, kernel) ? check_bounds(kernel, pc, address, size, flags, data) : PROCEED;
}

PATCH gpuguard_shared(uint64_t user, uint64_t pc, uint64_t address, uint32_t size, uint32_t flags,
                      const void *data)
{
    const access_kernel *kernel;
    if (!unwrap(user, kernel))
        return PROCEED;
    if (misaligned(address, size))
        report(kernel, pc, address, describe(size, flags, ACCESS_IN_SHARED, ACCESS_MISALIGNED), 0);
    else
        check_shared(kernel, pc, (uint32_t)address, used_size(size, flags, data), flags);
    return PROCEED;
}

/* The stack grows down from its top, and the patches run on one of their own just above that. But
 * a kernel that uses the device runtime starts higher, and calls the patches on its own stack. So
 * what lies above a patch's stack pointer may be that kernel's. */
PATCH gpuguard_local(uint64_t user, uint64_t pc, uint64_t address, uint32_t size, uint32_t flags,
                     const void *)
{
    const access_kernel *kernel;
    uint32_t top = unwrap(user, kernel) ? __ldg(&table_of(kernel)->stack_top) : 0;
    if (!top)
        return PROCEED;
    uint32_t bytes = __ldg(&kernel->stack_bytes), offset = (uint32_t)address;
    access_reason reason;
    if (misaligned(offset, size))
        reason = ACCESS_MISALIGNED;
    else if (offset + (uint64_t)size > top &&
             (offset < own_stack_pointer() || offset > WINDOW_MASK))
        reason = ACCESS_OUT_OF_BOUNDS;
    else if (bytes && offset < top - bytes)
        reason = ACCESS_BELOW_STACK;
    else
        return PROCEED;
    report(kernel, pc, offset, describe(size, flags, ACCESS_IN_LOCAL, reason),
           reason == ACCESS_BELOW_STACK ? bytes : 0);
    return PROCEED;
}

/* Such a copy may read less than its size and fill in zeros, so only its first byte is certain. */
static __device__ __forceinline__ void check_async_source(const access_kernel *kernel, uint64_t pc,
                                                          uint64_t source, uint32_t size)
{
    if (source && !plainly_allowed(kernel, source, 1))
        look_closer(kernel, pc, source, size, ONLY_FIRST_BYTE, nullptr);
}

PATCH gpuguard_async_source(uint64_t user, uint64_t pc, uint64_t source, uint32_t, uint32_t size)
{
    const access_kernel *kernel;
    if (unwrap(user, kernel))
        check_async_source(kernel, pc, source, size);
    return PROCEED;
}

PATCH gpuguard_async_copy(uint64_t user, uint64_t pc, uint64_t source, uint32_t target,
                          uint32_t size)
{
    const access_kernel *kernel;
    if (unwrap(user, kernel)) {
        check_async_source(kernel, pc, source, size);
        check_shared(kernel, pc, target, size, IS_WRITE);
    }
    return PROCEED;
}

PATCH gpuguard_bulk_read(uint64_t user, uint64_t pc, uint64_t source, uint32_t target, uint32_t,
                         uint32_t data, uint32_t)
{
    const access_kernel *kernel;
    if (unwrap(user, kernel)) {
        check_bulk(kernel, pc, source, data & 0xffff, IS_READ);
        check_shared(kernel, pc, target, (data & 0xffff) * BULK_BLOCK, IS_WRITE);
    }
    return PROCEED;
}

PATCH gpuguard_bulk_write(uint64_t user, uint64_t pc, uint64_t target, uint32_t source,
                          uint32_t blocks)
{
    const access_kernel *kernel;
    if (unwrap(user, kernel)) {
        check_bulk(kernel, pc, target, blocks, IS_WRITE);
        check_shared(kernel, pc, source, blocks * BULK_BLOCK, IS_READ);
    }
    return PROCEED;
}

#include "access_checks.h"
#include "access_races.h"
