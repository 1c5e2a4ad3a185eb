/* Turns the canary kernel's damage reports into incidents. */
#include "evidence/damage.h"

#include "base/hash.h"
#include "base/lock.h"
#include "base/platform.h"
#include "base/state.h"
#include "evidence/accesses.h"
#include "evidence/publish.h"
#include "heap/canaries.h"
#include "record/journal.h"

/* Past this many candidates, only those that were given the buffer are listed. */
enum { SHORT_LIST = 64, LONG_LIST = 256 };

/* The bytes that the findings with this key have damaged, counted from their side of the buffer. */
static struct reach {
    uint64_t key;
    int64_t first, last;
    UT_hash_handle hh;
} * reaches; /* under the damage lock */

struct inquiry {
    struct incident incident;
    const struct allocation *buffer;
    const struct stream *stream; /* that found the damage, */
    uint64_t checked_at;         /* after this launch */
    uint64_t window_at;          /* its previous check came after this one */
    uint64_t clean_at;           /* and the buffer's after this one */
    uint64_t last_holder; /* the serial number of its last launch there that had the buffer */
    uint64_t base_key, known_key;
    int64_t first, last; /* as in `struct reach` */
    uint64_t candidates, holders;
    uint64_t to_skip;
    bool listing;
};

static void extend_reach(const struct inquiry *inquiry)
{
    bool is_new = !HASH_AT(reaches, key, inquiry->incident.key);
    struct reach *reach = HASH_GET(reaches, key, inquiry->incident.key);
    reach->first = is_new || inquiry->first < reach->first ? inquiry->first : reach->first;
    reach->last = is_new || inquiry->last > reach->last ? inquiry->last : reach->last;
}

static void consider(struct inquiry *inquiry, const struct operation *launch, struct replay *replay,
                     const struct replay_node *node)
{
    const struct operation *work = node ? &node->launch : launch;
    bool holder = operation_mentions(work, inquiry->buffer);
    if (!work->kernel || (!holder && launch->id > inquiry->checked_at))
        return;
    if (holder && launch->fence.stream == inquiry->stream)
        inquiry->last_holder = launch->serial;
    if (!inquiry->listing) {
        inquiry->candidates++;
        inquiry->holders += holder;
        return;
    }
    if (!holder && inquiry->holders && inquiry->candidates > SHORT_LIST)
        return;
    if (inquiry->to_skip) {
        inquiry->to_skip--;
        inquiry->incident.facts.flags |= INCIDENT_LAUNCHES_MISSING;
        return;
    }
    if (node)
        incident_add_node(&inquiry->incident, launch, replay, node);
    else
        incident_add_launch(&inquiry->incident, launch);
    if (!holder && inquiry->holders)
        return;

    /* From now on these are checked at once, so that the next time has one candidate. */
    work->kernel->suspect = true;
    if (replay)
        replay->suspect = true;
    /* A sum, so that their order does not make a repeat look new. */
    uint64_t share = hash_mix(work->kernel->hash, work->stack);
    if (frame_first_mention(&inquiry->incident.frame, RECORD_LAUNCH, share >> 8))
        inquiry->incident.key += share;
    const struct reach *known = HASH_AT(reaches, key, inquiry->base_key + share);
    if (known && known->first <= inquiry->first && inquiry->last <= known->last)
        inquiry->known_key = known->key;
}

/* Whatever waits for a launch waits for its check too. The clocks know only what a stream has
 * waited for by now, so the launch must also have been queued after a wait for something that new.
 */
static bool follows_check(const struct inquiry *inquiry, const struct operation *launch)
{
    struct order_point checked = {inquiry->stream, inquiry->last_holder};
    return launch->id > inquiry->checked_at && checked.serial &&
           launch->awaited >= checked.serial && order_precedes(checked, launch->fence.stream);
}

static void consider_launches(struct inquiry *inquiry)
{
    const struct record_allocation *buffer = &inquiry->buffer->facts;
    uint64_t last = buffer->state == ALLOCATION_LIVE ? state.clock : buffer->died;
    uint64_t before = most(least(inquiry->clean_at, inquiry->window_at), buffer->born);
    uint64_t first = last + 1;
    while (first - 1 > before && log_launch(first - 1))
        first--;
    if (first - 1 > before)
        inquiry->incident.facts.flags |= INCIDENT_LAUNCHES_MISSING;

    for (uint64_t id = first; id <= last; id++) {
        const struct operation *launch = log_launch(id);
        bool same_stream = launch->fence.stream == inquiry->stream;
        if (!launch->fence.stream || follows_check(inquiry, launch) ||
            (same_stream ? id > inquiry->checked_at : id <= inquiry->clean_at))
            continue;
        struct replay *replay = launch->replay ? replay_find(launch->replay) : NULL;
        for (uint32_t i = 0; replay && i < replay->node_count; i++)
            consider(inquiry, launch, replay, &replay->nodes[i]);
        if (!launch->replay)
            consider(inquiry, launch, NULL, NULL);
    }
}

/* The check ran inside a graph, right after the node that the tag names. */
static void consider_node(struct inquiry *inquiry, uint64_t tag)
{
    struct replay *replay = replay_find((tag & ~REPLAY_TAG) >> REPLAY_INDEX_BITS);
    uint64_t index = tag % (1 << REPLAY_INDEX_BITS);
    const struct operation *launch = NULL;
    for (uint64_t id = state.clock; replay && (launch = log_launch(id)); id--) {
        if (launch->replay == replay->serial && launch->round && launch->fence.stream)
            break;
    }
    if (launch)
        consider(inquiry, launch, replay, &replay->nodes[index]);
}

static void gather(struct inquiry *inquiry, uint64_t tag)
{
    for (int pass = 0; pass < 2; pass++) {
        if (tag & REPLAY_TAG)
            consider_node(inquiry, tag);
        else
            consider_launches(inquiry);
        uint64_t listed = inquiry->holders && inquiry->candidates > SHORT_LIST
                              ? inquiry->holders
                              : inquiry->candidates;
        inquiry->to_skip = listed - least(listed, LONG_LIST);
        inquiry->listing = true;
    }
}

static void report(const struct context *context, const struct canary_damage *damage)
{
    struct inquiry inquiry = {.buffer = (const struct allocation *)damage->owner,
                              .checked_at = state.clock};
    if (canaries_damage_was_seen(inquiry.buffer, damage->since))
        return;
    if (!(damage->tag & REPLAY_TAG)) {
        union canaries_tag tag = {damage->tag};
        inquiry.stream = context->streams[tag.stream];
        inquiry.checked_at = tag.clock;
        inquiry.window_at = inquiry.checked_at - tag.reach;
        inquiry.clean_at = state.clock - (uint32_t)((uint32_t)state.clock - damage->since);
    }
    const struct record_allocation *buffer = &inquiry.buffer->facts;
    incident_begin(&inquiry.incident,
                   (struct record_incident){
                       .type = INCIDENT_CANARY,
                       .flags = INCIDENT_HAS_ADDRESS,
                       .access = ACCESS_WRITE,
                       .address = buffer->address + (uint64_t)damage->first,
                       .length = (uint64_t)(damage->last - damage->first + 1),
                       .allocation = buffer->id,
                       .device = context->device->ordinal,
                   },
                   NULL, NULL);
    inquiry.incident.key =
        hash_mix(inquiry.incident.key, 2 * (uint64_t)buffer->stack + (damage->first < 0));
    incident_add_allocation(&inquiry.incident, inquiry.buffer);
    inquiry.base_key = inquiry.incident.key;
    int64_t side = damage->first < 0 ? 0 : (int64_t)buffer->size;
    inquiry.first = damage->first - side;
    inquiry.last = damage->last - side;
    gather(&inquiry, damage->tag);
    /* One of the candidates has been caught at these bytes before, so this counts as a repeat of
     * that. It shares a check only with launches that were queued before it was caught. */
    if (inquiry.known_key)
        inquiry.incident.key = inquiry.known_key;
    extend_reach(&inquiry);
    incident_publish(&inquiry.incident);
}

/* How far the next entry is past the one that we expect; negative while it has not been written. */
static int32_t lead(const struct context *context, uint32_t read)
{
    const uint32_t *serial = &context->mailbox->damages[read % CANARY_DAMAGES].serial;
    return (int32_t)(__atomic_load_n(serial, __ATOMIC_ACQUIRE) - (read + 1));
}

void damage_collect(struct context *context)
{
    /* Held until the report is out, so that a second caller does not run ahead of it. */
    static struct lock lock = {.rank = LOCK_DAMAGE};
    for (uint32_t read; lead(context, read = context->damages_read) >= 0;) {
        /* For each, since the access that did it may have been recorded during the last report. */
        accesses_collect();
        LOCK_HOLD(&lock);
        if (read != context->damages_read)
            continue;
        int32_t ahead = lead(context, read);
        struct canary_damage damage = context->mailbox->damages[read % CANARY_DAMAGES];
        if (ahead > 0)
            journal_problem(
                "More canaries were damaged at once than could be read in time. Fix the "
                "overruns that are reported or suppressed.");
        if (damage.owner)
            report(context, &damage);
        context->damages_read += (uint32_t)ahead + 1;
    }
}
