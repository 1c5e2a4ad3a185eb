/* Finds in a GPU core dump the kind of fault, the thread that caused it, and its exact address.
 *
 * The hardware marks every lane of a faulting warp. The guilty lane is the one whose own address
 * explains the exception.
 */
#include "diagnose/diagnosis.h"

#include <string.h>

enum { WINDOW_SIZE = 16 << 20 }; /* of shared and of local addresses; the stack is at the top */

/* One lane's access. */
struct attempt {
    struct sass_thread thread;
    struct sass_access access;
    struct sass_address address;
};

/* Returns whether the attempt explains the fault. It may complete the address. */
typedef bool judge_function(const struct diagnosis *diagnosis, struct attempt *attempt,
                            uint64_t page);

static struct sass_thread thread_at(struct dump *dump, const struct dump_warp *warp)
{
    struct sass_thread thread = {
        .family = dump->family, .pc = warp ? warp->pc : dump->pc, .warp = warp};
    const struct device_code *cubin = dump_cubin_at(dump, thread.pc);
    if (cubin)
        thread.code = cubin_code_at(cubin, thread.pc);
    return thread;
}

/* With no page to confirm it, an address counts only if nothing about it was worked out. */
static bool is_certain(const struct attempt *attempt)
{
    return attempt->address.intact && attempt->thread.lane->active;
}

static bool lies_in_page(const struct diagnosis *diagnosis, struct attempt *attempt, uint64_t page)
{
    struct sass_address *address = &attempt->address;
    if (!address->has_high)
        address->value |= page & ~(uint64_t)UINT32_MAX;
    return may_be_global(attempt->access.space) && address->value - page < diagnosis->page_size &&
           (!diagnosis->access || diagnosis->access == attempt->access.direction);
}

/* The high half of a lost address is that of the one argument whose buffer has the low half. */
static bool is_misaligned(const struct diagnosis *diagnosis, struct attempt *attempt, uint64_t page)
{
    (void)page;
    struct sass_address *address = &attempt->address;
    const struct allocation *holder = NULL;
    for (size_t i = 0; may_be_global(attempt->access.space) && i < diagnosis->argument_count; i++) {
        const struct allocation *buffer = diagnosis->arguments[i].buffer;
        if (address->has_high || !buffer || buffer == holder ||
            (uint32_t)(address->value - buffer->raw.address) >= buffer->raw.size)
            continue;
        if (holder) {
            holder = NULL;
            break;
        }
        holder = buffer;
    }
    if (holder) {
        address->value = holder->raw.address + (uint32_t)(address->value - holder->raw.address);
        address->has_high = true;
    }
    return is_certain(attempt) && address->value % attempt->access.size != 0;
}

/* The space that a 64-bit address reaches. The shared window spans a whole cluster, 4 GiB. */
static enum sass_space space_reached(const struct dump *dump, const struct sass_address *address)
{
    if (address->has_high && dump->local_window &&
        address->value - dump->local_window < WINDOW_SIZE)
        return SASS_LOCAL;
    if (address->has_high && dump->shared_window &&
        address->value - dump->shared_window <= UINT32_MAX)
        return SASS_SHARED;
    return SASS_GENERIC;
}

/* Also turns a generic address into one in the space that it reaches. */
static bool is_out_of_range(const struct diagnosis *diagnosis, struct attempt *attempt,
                            uint64_t page)
{
    (void)page;
    const struct dump *dump = diagnosis->dump;
    struct sass_access *access = &attempt->access;
    uint64_t *address = &attempt->address.value;
    if (!is_certain(attempt))
        return false;
    enum sass_space reached = space_reached(dump, &attempt->address);
    if (dump->exception == EXCEPTION_ADDRESS_SPACE)
        return access->space == SASS_GLOBAL && reached != SASS_GENERIC;
    if (access->space == SASS_GENERIC && reached != SASS_GENERIC) {
        access->space = reached;
        *address %= WINDOW_SIZE;
    }

    uint32_t stack_pointer = 0, shared_size = attempt->thread.warp->shared_size;
    switch (access->space) {
    case SASS_SHARED:
        *address %= WINDOW_SIZE; /* the top byte names a block in the cluster */
        return shared_size && *address + access->size > shared_size;
    case SASS_LOCAL:
        dump_word(attempt->thread.lane->registers, SASS_STACK_POINTER * sizeof(uint32_t),
                  &stack_pointer);
        return *address < stack_pointer || *address >= WINDOW_SIZE;
    default:
        return attempt->address.has_high && *address >> diagnosis->address_bits;
    }
}

/* Finds the lowest address that satisfies `judge`, which is the first that went wrong. */
static bool find_guilty(const struct diagnosis *diagnosis, judge_function *judge, uint64_t page,
                        struct attempt *guilty)
{
    bool found = false;
    struct sass_thread thread = {0};
    for (size_t w = 0; w < diagnosis->dump->warp_count; w++) {
        const struct dump_warp *warp = &diagnosis->dump->warps[w];
        if (warp->pc != thread.pc)
            thread = thread_at(diagnosis->dump, warp);
        thread.warp = warp;
        for (size_t l = 0; l < warp->lane_count; l++) {
            thread.lane = &warp->lanes[l];
            struct attempt attempt = {.thread = thread};
            if (!sass_decode(&thread, &attempt.access) ||
                thread.lane->number >= attempt.access.lanes || sass_skipped(&thread))
                continue;
            attempt.address = sass_address(&thread, &attempt.access);
            if (!attempt.address.has_low || !judge(diagnosis, &attempt, page))
                continue;
            /* A lane that has left the others may never have run the instruction. */
            bool active = thread.lane->active;
            if (!found || active > guilty->thread.lane->active ||
                (active == guilty->thread.lane->active &&
                 attempt.address.value < guilty->address.value))
                *guilty = attempt;
            found = true;
        }
    }
    return found;
}

/* With no fault page on record, tries the first bad page of each buffer that the kernel was given.
 */
static bool guess_page(struct diagnosis *diagnosis, struct attempt *guilty)
{
    size_t tried = 0;
    for (size_t i = 0; i < diagnosis->argument_count && tried < LIST_LIMIT; i++) {
        const struct allocation *buffer = diagnosis->arguments[i].buffer;
        if (!buffer || buffer->raw.protection != PROTECTION_GUARD)
            continue;
        tried++;
        uint64_t first_bad = buffer->raw.address;
        if (!buffers_was_freed(buffer, diagnosis->launch))
            first_bad += buffer->raw.size + diagnosis->page_size - 1;
        if (find_guilty(diagnosis, lies_in_page, first_bad & -diagnosis->page_size, guilty)) {
            text_add(diagnosis->notes, "Inferred: the address comes from the thread's registers "
                                       "alone, with no fault page to confirm it.");
            return true;
        }
    }
    return false;
}

static bool search(struct diagnosis *diagnosis, struct attempt *guilty)
{
    switch (diagnosis->dump->exception) {
    case EXCEPTION_MISALIGNED:
        return find_guilty(diagnosis, is_misaligned, 0, guilty);
    case EXCEPTION_OUT_OF_RANGE:
    case EXCEPTION_ADDRESS_SPACE:
        return find_guilty(diagnosis, is_out_of_range, 0, guilty);
    case EXCEPTION_PAGE_FAULT:
    case EXCEPTION_DEVICE_PAGE_FAULT:
        if (diagnosis->precision == PRECISION_PAGE)
            return find_guilty(diagnosis, lies_in_page, diagnosis->address, guilty);
        return guess_page(diagnosis, guilty);
    default:
        return false;
    }
}

static enum kind out_of_range_kind(const struct diagnosis *diagnosis, const struct attempt *attempt,
                                   bool found)
{
    switch (attempt->access.space) {
    case SASS_SHARED:
        return KIND_SHARED_OUT_OF_BOUNDS;
    case SASS_LOCAL: {
        /* A fixed offset from the stack pointer goes wrong only when the stack pointer has. */
        const struct dump_warp *warp = attempt->thread.warp;
        uint32_t stack_pointer = WINDOW_SIZE;
        if (warp)
            dump_word(warp->lanes[0].registers, SASS_STACK_POINTER * sizeof(uint32_t),
                      &stack_pointer);
        uint64_t limit = diagnosis->incident->raw.limit;
        bool too_deep = !found && limit && WINDOW_SIZE - (int64_t)stack_pointer > (int64_t)limit;
        return attempt->access.base == SASS_STACK_POINTER || too_deep ? KIND_STACK_OVERFLOW
                                                                      : KIND_LOCAL_OUT_OF_BOUNDS;
    }
    case SASS_GLOBAL:
        return KIND_WILD_POINTER;
    default:
        return found ? KIND_WILD_POINTER : KIND_KERNEL_FAULT;
    }
}

static enum kind kind_of(const struct diagnosis *diagnosis, const struct attempt *attempt,
                         bool found)
{
    switch (diagnosis->dump->exception) {
    case EXCEPTION_MISALIGNED:
        return KIND_MISALIGNED;
    case EXCEPTION_ASSERT:
        return KIND_DEVICE_ASSERT;
    case EXCEPTION_STACK_CHECK:
    case EXCEPTION_DEVICE_CALL_STACK:
    case EXCEPTION_CALL_STACK:
        return KIND_STACK_OVERFLOW;
    case EXCEPTION_CLUSTER_RANGE:
        return KIND_SHARED_OUT_OF_BOUNDS;
    case EXCEPTION_OUT_OF_RANGE:
        return attempt->access.size ? out_of_range_kind(diagnosis, attempt, found)
                                    : KIND_KERNEL_FAULT;
    default:
        return KIND_KERNEL_FAULT;
    }
}

static void take_address(struct diagnosis *diagnosis, const struct attempt *guilty, bool by_page)
{
    bool far = may_be_global(guilty->access.space);
    if (diagnosis->kind == KIND_STACK_OVERFLOW || (far && !by_page && !guilty->address.has_high) ||
        (!far && diagnosis->kind == KIND_MISALIGNED))
        return;
    diagnosis->precision = PRECISION_BYTE;
    diagnosis->address = guilty->address.value;
    if (guilty->access.space == SASS_SHARED)
        diagnosis->address -= guilty->thread.family->shared_start;
}

/* With no guilty lane found, the only active lane is it, as is any that stopped at an assert. */
static const struct dump_lane *obvious_lane(const struct dump *dump)
{
    const struct dump_lane *lane = NULL;
    bool any = dump->exception == EXCEPTION_ASSERT || dump->exception == EXCEPTION_TRAP;
    for (size_t i = 0; i < dump->warps[0].lane_count; i++) {
        if (!dump->warps[0].lanes[i].active)
            continue;
        if (lane)
            return any ? lane : NULL;
        lane = &dump->warps[0].lanes[i];
    }
    return any || dump->warps[0].lane_count == 1 ? lane : NULL;
}

static void take_thread(struct diagnosis *diagnosis, const struct sass_thread *thread)
{
    struct site *site = &diagnosis->site;
    const struct dump_warp *warp = thread->warp;
    if (!warp) {
        text_add(diagnosis->notes,
                 "The thread is unknown: it had exited before the GPU noticed the "
                 "fault, as happens with a kernel's last store.");
        site_from_dump(diagnosis, thread->pc, NULL);
        return;
    }
    const struct dump_lane *lane = thread->lane ? thread->lane : obvious_lane(diagnosis->dump);
    site->has_block = true;
    site->has_thread = lane;
    memcpy(site->block, warp->block, sizeof site->block);
    const uint32_t *first = warp->lanes[0].thread;
    if (lane)
        memcpy(site->thread, lane->thread, sizeof site->thread);
    else
        text_add(diagnosis->notes,
                 "The thread is unknown: it is in the warp of thread (%u,%u,%u), but the registers "
                 "do not show which lane it was.",
                 first[0], first[1], first[2]);
    site_from_dump(diagnosis, thread->pc, lane ? lane : &warp->lanes[0]);
}

static void take_sources(struct diagnosis *diagnosis, const struct attempt *attempt)
{
    const struct dump_warp *warp = attempt->thread.warp;
    struct site *site = &diagnosis->site;
    site->source_count = sass_sources(&attempt->thread, &attempt->access, site->sources);
    for (size_t i = 0; i < site->source_count; i++)
        site->sources[i] -= warp && warp->grid.entry ? warp->grid.parameters_offset
                                                     : attempt->thread.family->parameters_offset;
}

/* Where the driver's part comes after the program's, it is not known whether a dump counts it. */
static void take_shared_limit(struct diagnosis *diagnosis, const struct sass_thread *thread)
{
    const struct family *family = thread->family;
    if (family && family->shared_reserved == family->shared_start && thread->warp &&
        thread->warp->shared_size > family->shared_start)
        diagnosis->limit = thread->warp->shared_size - family->shared_start;
}

static bool is_bad_access(enum exception exception)
{
    return exception != EXCEPTION_ASSERT && exception != EXCEPTION_TRAP &&
           exception != EXCEPTION_INSTRUCTION && exception != EXCEPTION_PROGRAM_COUNTER;
}

void crash_examine(struct diagnosis *diagnosis)
{
    struct dump *dump = diagnosis->dump;
    /* After dumping an assert the driver lets the kernel run on, often into the very access that
     * the assert was to prevent. That page fault is not the program's. */
    if (!is_bad_access(dump->exception)) {
        diagnosis->access = ACCESS_UNKNOWN;
        diagnosis->precision = PRECISION_NONE;
    }
    struct attempt attempt = {.thread = thread_at(dump, dump->warp_count ? dump->warps : NULL)};
    bool found = search(diagnosis, &attempt);
    bool decoded =
        found || (is_bad_access(dump->exception) && sass_decode(&attempt.thread, &attempt.access));
    if (!decoded || (diagnosis->access && diagnosis->access != attempt.access.direction))
        attempt.access = (struct sass_access){0};

    diagnosis->kind = kind_of(diagnosis, &attempt, found);
    if (attempt.access.size) {
        diagnosis->access = attempt.access.direction;
        diagnosis->size = attempt.access.size;
        take_sources(diagnosis, &attempt);
    }
    if (found)
        take_address(diagnosis, &attempt,
                     dump->exception == EXCEPTION_PAGE_FAULT ||
                         dump->exception == EXCEPTION_DEVICE_PAGE_FAULT);
    if (diagnosis->kind == KIND_SHARED_OUT_OF_BOUNDS)
        take_shared_limit(diagnosis, &attempt.thread);
    if (!dump->family && is_bad_access(dump->exception))
        text_add(diagnosis->notes,
                 "The size and the exact address are unknown: gpuguard cannot decode the "
                 "instructions of compute capability %u.%u.",
                 dump->major, dump->minor);
    take_thread(diagnosis, &attempt.thread);
}
