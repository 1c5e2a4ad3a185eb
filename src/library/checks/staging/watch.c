/* Catches the host at a copy's pinned memory, by protecting its pages. The GPU does not notice
 * that.
 *
 * The first fault ends a watch. Our handler is installed only while there is one, and any fault
 * that is not ours ends them all, and then happens again. */
#include "checks/staging/watch.h"

#include "base/platform.h"
#include "base/state.h"
#include "evidence/publish.h"
#include "heap/heap.h"
#include "stacks/stacks.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

static struct watch {
    uint64_t begin, end; /* of its pages */
    uint64_t buffer;     /* an id */
    struct span span;
    struct order_point copy;
    const char *api;
    uint32_t stack;
    bool is_target;
} watches[64];
static size_t watch_count;

static struct writer {
    uint64_t serial;
    uint32_t stack;
} writers[LENGTH(watches)];
static size_t writer_count;

static struct sigaction replaced;

static void on_fault(int number, siginfo_t *fault, void *context);

static bool is_handling(void)
{
    struct sigaction now;
    return sigaction(SIGSEGV, NULL, &now) == 0 && now.sa_sigaction == on_fault;
}

static const struct allocation *buffer_of(const struct watch *watch)
{
    const struct allocation *buffer = heap_find(watch->span.address);
    return buffer && allocation_live(buffer) && buffer->facts.id == watch->buffer ? buffer : NULL;
}

static void end(struct watch *watch)
{
    if (buffer_of(watch))
        mprotect((void *)watch->begin, watch->end - watch->begin, PROT_READ | PROT_WRITE);
    *watch = watches[--watch_count];
    if (!watch_count && is_handling())
        sigaction(SIGSEGV, &replaced, NULL);
}

void watch_end_within(struct span span)
{
    for (size_t i = watch_count; i-- > 0;) {
        if (span_overlaps(span, watches[i].begin, watches[i].end - watches[i].begin))
            end(&watches[i]);
    }
}

void watch_end_awaited(void)
{
    for (size_t i = watch_count; i-- > 0;) {
        if (order_precedes_all(watches[i].copy))
            end(&watches[i]);
    }
}

static void report(const struct watch *watch, uint64_t address, uint32_t stack)
{
    struct incident incident;
    incident_begin(&incident,
                   (struct record_incident){
                       .type = INCIDENT_RACE,
                       .flags = INCIDENT_HAS_ADDRESS | INCIDENT_BY_HOST | INCIDENT_OF_TARGET,
                       .access = ACCESS_WRITE,
                       .address = address,
                       .allocation = watch->buffer,
                       .stack = watch->stack,
                       .device = watch->copy.stream->context->device->ordinal,
                       .span_start = watch->span.address,
                       .span_end = watch->span.address + watch->span.length,
                   },
                   watch->api, NULL);
    incident_add_allocation(&incident, buffer_of(watch));
    incident_add_other(&incident, (struct record_other){.stack = stack}, RECORD_HOST, NULL);
    incident.key = hash_mix(incident.key, (uint64_t)watch->stack << 32 | stack);
    incident_publish(&incident);
}

/* A write to a source is a finding only if it changes that, which its sample will show. */
static void take_fault(uint64_t address, bool is_programs)
{
    struct watch *found = watches;
    while (found < watches + watch_count && (address < found->begin || address >= found->end))
        found++;
    if (found == watches + watch_count) {
        watch_end_within((struct span){.length = UINT64_MAX});
        return;
    }
    struct watch watch = *found;
    end(found);
    if (!is_programs || !span_overlaps(watch.span, address, 1) || order_precedes_all(watch.copy))
        return;
    uint32_t stack = stacks_capture(STACK_CALL);
    if (watch.is_target)
        report(&watch, address, stack);
    else
        writers[writer_count++ % LENGTH(writers)] = (struct writer){watch.copy.serial, stack};
}

static void on_fault(int number, siginfo_t *fault, __attribute__((unused)) void *context)
{
    int saved = errno;
    bool is_programs = !state_is_held && !state.forked;
    STATE_ENTER;
    take_fault((uintptr_t)fault->si_addr, is_programs);
    if (fault->si_code <= 0) /* it was sent */
        raise(number);
    errno = saved;
}

/* A system call fails on a protected page, so none is watched that other data may lie in. Pools
 * round their sizes up, by less than the size. */
static bool begin(struct span span, const struct operation *copy, bool is_target)
{
    uint64_t page = processor_page_size(), last = span.address + span.length;
    const struct allocation *buffer = span.has_gaps ? NULL : heap_holder(span.address, span.length);
    if (!buffer || buffer->facts.kind != ALLOCATION_PINNED ||
        buffer->facts.protection != PROTECTION_GUARD)
        return false;
    bool is_first = span.address == buffer->facts.address;
    bool is_last = last == buffer->facts.address + buffer->facts.size ||
                   (is_first && 2 * span.length > buffer->facts.size);
    struct watch watch = {is_first ? span.address / page * page : round_up(span.address, page),
                          is_last ? round_up(last, page) : last / page * page,
                          buffer->facts.id,
                          span,
                          {copy->fence.stream, copy->serial},
                          copy->api,
                          copy->stack,
                          is_target};
    if (watch.begin >= watch.end)
        return false;
    watch_end_within((struct span){.address = watch.begin, .length = watch.end - watch.begin});
    if (watch_count == LENGTH(watches))
        end(watches);
    if (!is_handling())
        sigaction(
            SIGSEGV,
            &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER},
            &replaced);
    watches[watch_count++] = watch;
    return mprotect((void *)watch.begin, watch.end - watch.begin,
                    is_target ? PROT_NONE : PROT_READ) == 0;
}

void watch_source(struct span source, const struct operation *copy)
{
    begin(source, copy, false);
}

bool watch_target(struct span target, const struct operation *copy)
{
    return begin(target, copy, true);
}

uint32_t watch_writer(uint64_t serial)
{
    for (size_t i = 0; i < LENGTH(writers); i++) {
        if (writers[i].serial == serial)
            return writers[i].stack;
    }
    return 0;
}
