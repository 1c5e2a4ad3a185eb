/* Notices that a context has died, and reports it once. */
#include "evidence/fault.h"

#include "base/lock.h"
#include "base/platform.h"
#include "base/state.h"
#include "evidence/accesses.h"
#include "evidence/copy_records.h"
#include "evidence/damage.h"
#include "evidence/dump.h"
#include "evidence/failures.h"
#include "evidence/lasting.h"
#include "evidence/publish.h"
#include "evidence/queue.h"
#include "evidence/running.h"
#include "evidence/stall.h"
#include "evidence/suspects.h"
#include "evidence/users_dump.h"
#include "record/journal.h"
#include "record/reporter.h"
#include "stacks/stacks.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Writing the dump takes over ten milliseconds, and only then does a wait end. */
#define DUMP_LOOK_INTERVAL (4 * MILLISECONDS)
#define FALSE_ALARM_AFTER (2 * SECONDS)
#define ABORT_DELAY (10 * SECONDS)

static struct lock fault_lock = {.rank = LOCK_FAULT};
static _Atomic bool investigating; /* the evidence may be gone, and the verdict not yet in */
static _Atomic CUresult reported;
static _Atomic uint64_t last_look;
static _Atomic uint64_t stack_limit;

void fault_remember_limits(void)
{
    size_t limit;
    if (DRIVER(cuCtxGetLimit(&limit, CU_LIMIT_STACK_SIZE)) == CUDA_SUCCESS)
        stack_limit = limit;
}

static bool evident(void)
{
    if (queue_has_fault())
        return true;
    if (dump_state() != DUMP_ARMED)
        return false;
    uint64_t now = clock_now();
    if (now - last_look < DUMP_LOOK_INTERVAL)
        return false;
    if (dump_exists())
        return true;
    last_look = now;
    return false;
}

/* The first error among the context's streams, else whether any is busy. */
static CUresult ask(struct context *context)
{
    ENTER_CONTEXT(context);
    CUresult worst = DRIVER(cuStreamQuery(CU_STREAM_LEGACY));
    for (uint32_t i = 0; i < context->stream_count && !driver_error_is_fatal(worst); i++) {
        CUresult result = stream_query(context->streams[i]);
        if (driver_error_is_fatal(result) || (result == CUDA_ERROR_NOT_READY && !worst))
            worst = result;
    }
    return worst;
}

/* Sets `dying` in the contexts that answer with a fatal error. Returns that error, or else
 * CUDA_ERROR_NOT_READY if any is busy. */
static CUresult ask_all(void)
{
    CUresult worst = CUDA_SUCCESS;
    RELAX_CAPTURE_MODE;
    for (struct context *context = contexts; context; context = context->next) {
        CUresult result = context_alive(context) ? ask(context) : CUDA_SUCCESS;
        context->dying = driver_error_is_fatal(result);
        if (context->dying || (result == CUDA_ERROR_NOT_READY && !worst))
            worst = result;
    }
    return worst;
}

static uint64_t patience(void)
{
    switch (dump_state()) {
    case DUMP_ARMED: /* the dumps of several processes hold each other up, and a user's can be huge
                      */
        return dump_is_users() ? UINT64_MAX : 300 * SECONDS;
    case DUMP_USERS:
        return 0; /* the driver may be about to abort the process */
    case DUMP_SPOILED:
        return SECONDS;
    default:
        return 10 * SECONDS;
    }
}

/* The error comes once the dump is whole. Returns it; CUDA_SUCCESS if the device carried on as if
 * nothing had happened; or CUDA_ERROR_NOT_READY if it is stuck. */
static CUresult await_error(void)
{
    uint64_t start = clock_now();
    for (;; state_sleep(MILLISECONDS)) {
        suspects_confirm_progress();
        CUresult result = dump_state() == DUMP_USERS ? CUDA_ERROR_NOT_READY : ask_all();
        uint64_t waited = clock_now() - start;
        bool idle = result == CUDA_SUCCESS && !dump_exists();
        if (driver_error_is_fatal(result) || waited >= (idle ? FALSE_ALARM_AFTER : patience()))
            return result;
    }
}

static uint32_t missing_evidence(void)
{
    uint32_t flags = queue_is_open() ? 0 : INCIDENT_NO_FAULT_QUEUE;
    if (dump_state() == DUMP_OFF || dump_state() == DUMP_USERS)
        flags |= INCIDENT_DUMP_OFF;
    if (dump_state() == DUMP_EXCLUDED || dump_state() == DUMP_SPOILED)
        flags |= INCIDENT_DUMP_CUPTI;
    return flags;
}

/* Adds what is known of a fault without its dump. */
static void describe(struct record_incident *facts)
{
    facts->type = INCIDENT_FAULT;
    facts->flags |= missing_evidence();
    facts->limit = stack_limit;
    /* The queue's record can trail the error. */
    bool expected = facts->error == CUDA_ERROR_ILLEGAL_ADDRESS && queue_is_open();
    for (int i = 0; expected && i < 20 && !queue_has_fault(); i++)
        state_sleep(MILLISECONDS);
    enum incident_access access;
    if (queue_peek(&facts->address, &access)) {
        facts->flags |= INCIDENT_HAS_ADDRESS;
        facts->access = access;
    }
}

/* A dump can take a minute, and the process may be killed meanwhile. This calls no driver function,
 * since the driver is busy with the dump. */
static void announce(uint32_t stack)
{
    struct record_incident facts = {.flags = INCIDENT_PRELIMINARY, .stack = stack, .device = -1};
    describe(&facts);
    suspects_confirm_progress();
    struct incident incident;
    incident_begin(&incident, facts, NULL, NULL);
    failures_add_latest(&incident.facts);
    suspects_add(&incident, true);
    running_forget();
    incident_announce(&incident);
}

static void publish(struct record_incident facts, const char *dump)
{
    struct incident incident;
    failures_add_latest(&facts);
    incident_begin(&incident, facts, NULL, dump);
    suspects_add(&incident, dump != NULL);
    incident.key = hash_mix(incident.key, incident.facts.time_ns);
    incident_publish(&incident);
}

static void bury_dying_contexts(CUresult error)
{
    reported = error;
    for (struct context *context = contexts; context; context = context->next) {
        if (context->dying)
            context->error = error;
        context->dying = false;
    }
}

static void report(struct record_incident facts)
{
    describe(&facts);
    queue_clear();
    char *dump = dump_take();
    /* After a dump the driver's error need not be the fault's: an assert comes as 700 or 719. */
    if (dump && facts.error) {
        int native = OUTSIDE(reporter_ask("dump-error", dump, -1));
        facts.error = native > 0 ? native : facts.error;
    }
    for (struct context *context = contexts; context; context = context->next) {
        if (context->dying)
            facts.device = context->device->ordinal;
    }
    const char *name = dump && !dump_is_users() ? basename(dump) : dump;
    incidents_stand_in_for_fault(true, name);
    bool explained = accesses_explain(&facts);
    incidents_stand_in_for_fault(false, NULL);
    if (!explained)
        publish(facts, name);
    /* After dumping a stack overflow, the process has been seen to crash on its way out. */
    if (dump)
        incidents_survive_crash();
    free(dump);
    bury_dying_contexts((CUresult)facts.error);
}

static void condemn_all(void)
{
    for (struct context *context = contexts; context; context = context->next)
        context->dying = context_alive(context);
}

static _Noreturn void report_hang(void)
{
    condemn_all();
    report((struct record_incident){.flags = INCIDENT_DRIVER_HUNG});
    incidents_halt();
}

void fault_report_hang(void)
{
    lock_take(&fault_lock);
    report_hang();
}

static bool all_reported(void)
{
    bool any = false;
    for (const struct context *context = contexts; context; context = context->next)
        any |= context_alive(context);
    return !any;
}

static void discard_evidence(void)
{
    queue_clear();
    char *dump = dump_take();
    if (dump && !dump_is_users())
        unlink(dump);
    free(dump);
}

/* With the lock held. `error` is fatal, or CUDA_SUCCESS if there is only evidence so far. */
static void investigate(CUresult error, uint32_t stack)
{
    if (!error && dump_state() == DUMP_ARMED) {
        copy_records_note_dump(true);
        announce(stack);
    }
    CUresult found = error ? ask_all() : await_error();
    if (found == CUDA_ERROR_NOT_READY && !error) {
        if (dump_state() == DUMP_ARMED || dump_state() == DUMP_SPOILED)
            report_hang();
        if (dump_state() == DUMP_USERS) {
            condemn_all();
            found = CUDA_ERROR_ILLEGAL_ADDRESS;
        }
    }
    if (driver_error_is_external(found) && !queue_has_fault()) {
        discard_evidence();
        incident_withdraw();
        journal_note("A context was ended by CUDA error %d, which comes from the hardware or a "
                     "server and not from a kernel. Its last launches were not checked.",
                     found);
        bury_dying_contexts(found);
    } else if (driver_error_is_fatal(found)) {
        report((struct record_incident){.error = found, .stack = stack});
    } else if (!error) {
        discard_evidence();
        incident_withdraw();
    }
    copy_records_note_dump(false);
}

static CUresult handle(CUresult result, bool from_program)
{
    bool is_fatal = driver_error_is_fatal(result);
    const struct context *current = from_program ? context_find_current() : NULL;
    for (struct context *context = contexts; context; context = context->next)
        damage_collect(context);

    lock_take(&fault_lock);
    investigating = true;
    if (all_reported())
        discard_evidence();
    else if (is_fatal ? !current || !current->error : evident())
        investigate(is_fatal ? result : CUDA_SUCCESS,
                    from_program ? stacks_capture(STACK_CALL) : 0);
    for (struct context *context = contexts; context; context = context->next) {
        if (context_alive(context) && !queue_has_fault())
            context_dismiss_faults(context);
    }
    investigating = false;
    lock_release(&fault_lock);
    users_dump_abort_if_due();

    if (current && current->error)
        return current->error;
    return is_fatal && reported ? reported : result;
}

bool fault_is_suspected(void)
{
    return investigating || queue_has_fault() || dump_exists();
}

void fault_await_report(void)
{
    for (uint64_t start = clock_now(); fault_is_suspected() && clock_now() - start < ABORT_DELAY;)
        state_sleep(MILLISECONDS);
}

static CUresult look_for_fault(CUresult result)
{
    if (!driver_error_is_fatal(result) && !evident() && !investigating)
        return result;
    fault_test *before = state_distrust_holder(fault_is_suspected);
    STATE_ENTER;
    result = handle(result, true);
    state_distrust_holder(before);
    return result;
}

static CUresult for_program(CUresult result)
{
    stall_recheck();
    return result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY ? lasting_error() ?: result
                                                                    : result;
}

CUresult fault_filter(CUresult result)
{
    return for_program(look_for_fault(result));
}

CUresult fault_filter_wait(CUresult result, struct fence fence)
{
    result = look_for_fault(result);
    if (fence.stream) {
        result = fence.stream->context->error ? fence.stream->context->error : result;
        if (result == CUDA_SUCCESS) {
            stream_confirm(fence.stream, fence.marker);
            accesses_collect();
        }
        damage_collect(fence.stream->context);
    } else if (result == CUDA_SUCCESS && fault_has_struck()) {
        /* The watchdog came first, and a dead stream takes no marker to wait for. */
        result = reported;
    }
    return for_program(result);
}

void fault_patrol(void)
{
    stall_watch();
    running_watch();
    suspects_confirm_progress();
    /* An access that a patch saw may be about to fault, and the two are one finding. */
    if (!settings.thorough)
        accesses_collect();
    for (struct context *context = contexts; context; context = context->next)
        damage_collect(context);
    if (evident())
        handle(CUDA_SUCCESS, false);
}

bool fault_has_struck(void)
{
    const struct context *context = reported ? context_find_current() : NULL;
    return context && context->error;
}

void fault_note_later_use(const struct context *context)
{
    if (context && context->error && !driver_error_is_external(context->error))
        journal_note(
            "A process went on using CUDA after its fault. Every such call fails, so tests "
            "that failed after the fault are collateral damage.");
}
