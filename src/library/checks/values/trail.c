/* Where the NaNs, infinities and unwritten words in each buffer came from.
 *
 * Scans say what a buffer holds after each write. What is in an output came from an input that has
 * the same, and otherwise that kernel made it. Their records come in the order of the work, so the
 * inputs' trails are those that the kernel met. */
#include "checks/values/trail.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "base/state.h"
#include "checks/checked/roles.h"
#include "checks/values/arrival.h"
#include "checks/values/scans.h"

/* How many launches back a value is followed through a workspace. */
enum { LOOK_BACK = 3 };

/* What some records have followed. */
struct deed {
    struct trail_step step;
    const struct operation *work; /* NULL unless it is a kernel that is still known */
    const struct replay *replay;
    uint64_t reads;
    const struct allocation *source; /* of a copy */
};

static struct allocation *owner_of(const struct scan_record *record)
{
    struct allocation *buffer = (struct allocation *)record->task.owner;
    return (uint32_t)buffer->facts.id == record->task.id ? buffer : NULL;
}

static const struct operation *latest_launch_of(uint64_t replay)
{
    const struct operation *launch;
    for (uint64_t id = state.clock; (launch = log_launch(id)) && launch->replay != replay;)
        id--;
    return launch;
}

static struct deed deed_of(const struct scan_occasion *occasion)
{
    struct deed deed = {
        .step = {NULL, (const char *)occasion->api, occasion->stack, occasion->node},
        .replay = occasion->node ? replay_find(occasion->launch) : NULL,
        .reads = occasion->reads,
        .source = occasion->launch ? NULL : (const struct allocation *)occasion->reads,
    };
    const struct operation *launch = deed.replay      ? latest_launch_of(occasion->launch)
                                     : occasion->node ? NULL
                                                      : log_launch(occasion->launch);
    if (!launch || !launch->fence.stream)
        return deed;
    deed.work = deed.replay ? &deed.replay->nodes[occasion->node - 1].launch : launch;
    deed.step.kernel = deed.work->kernel;
    deed.step.launch = launch->id;
    deed.step.stream = launch->fence.stream;
    if (deed.step.kernel && !deed.step.kernel->is_in_trails)
        kernel_hold(deed.step.kernel)->is_in_trails = true;
    return deed;
}

static const struct trail *trail_in(const struct allocation *buffer, enum scan_class class)
{
    const struct taint *taint = buffer ? buffer->values.taint : NULL;
    return taint && taint->trails[class].origin.record ? &taint->trails[class] : NULL;
}

static const struct trail *among(const struct operation *work, uint64_t set, enum scan_class class,
                                 const struct deed *deed)
{
    const struct trail *trail = NULL;
    for (uint32_t i = 0; work && !trail && i < work->buffer_count; i++) {
        if (set & roles_bit(i) && work->buffers[i]->facts.born < deed->step.launch)
            trail = trail_in(work->buffers[i], class);
    }
    return trail;
}

static const struct trail *in_inputs(const struct deed *deed, enum scan_class class)
{
    return deed->source ? trail_in(deed->source, class)
                        : among(deed->work, deed->reads, class, deed);
}

static bool share_workspace(const struct operation *a, const struct operation *b)
{
    bool share = false;
    for (uint32_t i = 0; a && i < b->buffer_count; i++)
        share |= b->buffers[i]->values.type == SCAN_OPAQUE && operation_mentions(a, b->buffers[i]);
    return share;
}

/* One call to a library can be several kernels, with partial results in a buffer of no type. */
static const struct trail *behind_workspace(const struct deed *deed, enum scan_class class)
{
    const struct operation *later = deed->work;
    for (uint32_t back = 1; later && back <= LOOK_BACK; back++) {
        const struct operation *earlier =
            !deed->replay            ? log_launch(deed->step.launch - back)
            : back < deed->step.node ? &deed->replay->nodes[deed->step.node - 1 - back].launch
                                     : NULL;
        if (!share_workspace(earlier, later))
            continue;
        if (among(earlier, UINT64_MAX, class, deed))
            return among(earlier, UINT64_MAX, class, deed);
        later = earlier;
    }
    return NULL;
}

static struct trail_origin origin_of(const struct scan_record *record, enum scan_class class,
                                     struct trail_step step)
{
    const struct allocation *buffer = owner_of(record);
    const struct scan_extent *found = &record->found[class];
    uint64_t offset = record->task.address - buffer->facts.address;
    return (struct trail_origin){step,
                                 class,
                                 buffer,
                                 buffer->facts,
                                 buffer->layout ? *buffer->layout : (struct record_view){0},
                                 offset + ~found->inverted_first,
                                 offset + found->end,
                                 found->bytes};
}

static struct trail carried(struct trail trail, struct trail_step step)
{
    trail.carriers[least(trail.carrier_count++, TRAIL_CARRIERS - 1)] = step;
    return trail;
}

static bool is_all(const struct scan_record *record, enum scan_class class)
{
    return record->found[class].bytes >= record->task.size / 4 * 4 && record->found[class].bytes;
}

/* Where a kernel's inputs are not known, a buffer that it has written is taken for none. */
static const struct trail *unwritten_input(const struct deed *deed,
                                           const struct scan_record *records)
{
    struct deed reading = *deed;
    for (uint32_t i = 0; deed->work && deed->reads == UINT64_MAX && i < deed->work->buffer_count;
         i++) {
        const struct trail *before = trail_in(deed->work->buffers[i], SCAN_UNWRITTEN);
        for (const struct scan_record *each = records; before && each < records + records->count;
             each++) {
            if (owner_of(each) == deed->work->buffers[i] &&
                each->found[SCAN_UNWRITTEN].bytes < before->origin.bytes)
                reading.reads &= ~roles_bit(i);
        }
    }
    return in_inputs(&reading, SCAN_UNWRITTEN);
}

/* Nothing tells which buffers one of NVIDIA's kernels reads. A new one that it leaves alone was an
 * input, and one that it fills with NaNs it has added to. */
static struct trail_origin new_input(const struct deed *deed, const struct scan_record *records)
{
    for (const struct scan_record *each = records; each < records + records->count; each++) {
        bool is_sum = is_all(each, SCAN_NAN) && each->task.size > sizeof(double) &&
                      settings.checks & CHECK_INIT && !in_inputs(deed, SCAN_INFINITY);
        if (!(each->task.flags & SCAN_NEW) || !owner_of(each) ||
            !(is_sum || is_all(each, SCAN_UNWRITTEN)))
            continue;
        struct trail_origin origin =
            origin_of(each, is_sum ? SCAN_NAN : SCAN_UNWRITTEN, (struct trail_step){0});
        origin.class = SCAN_UNWRITTEN;
        return origin;
    }
    return (struct trail_origin){0};
}

static struct trail after_write(const struct deed *deed, const struct scan_record *records,
                                const struct scan_record *record, enum scan_class class)
{
    const struct trail *own = trail_in(owner_of(record), class), *given = in_inputs(deed, class);
    struct trail made = {.origin = origin_of(record, class, deed->step)};
    if (class == SCAN_UNWRITTEN && own && !own->carrier_count) {
        bool wrote_some = own->origin.bytes != made.origin.bytes;
        return wrote_some && !(record->task.flags & SCAN_PART) ? made : *own;
    }
    if (class == SCAN_UNWRITTEN && !given && is_all(record, class))
        made.origin.step = (struct trail_step){0};
    if (class != SCAN_UNWRITTEN && !given && !own)
        given = among(deed->work, UINT64_MAX, class, deed) ?: behind_workspace(deed, class);
    if (given && given != own)
        return carried(*given, deed->step);
    if (own || class != SCAN_NAN)
        return own ? *own : made;
    const struct trail *cause = unwritten_input(deed, records);
    made.cause = cause ? cause->origin : new_input(deed, records);
    for (uint32_t i = 0; cause && i < least(cause->carrier_count, TRAIL_CARRIERS); i++)
        made = carried(made, cause->carriers[i]);
    cause = among(deed->work, UINT64_MAX, SCAN_INFINITY, deed);
    if (!made.cause.record && cause)
        made.cause = cause->origin;
    return made;
}

/* Nothing is known of how these got there, except that a new buffer's are its old contents. */
static struct trail after_look(const struct scan_record *record, enum scan_class class)
{
    const struct trail *own = trail_in(owner_of(record), class);
    struct trail found = {
        .origin = origin_of(record, class, own ? own->origin.step : (struct trail_step){0})};
    if (record->task.flags & SCAN_NEW && class == SCAN_NAN && !(settings.checks & CHECK_INIT)) {
        found.cause = found.origin;
        found.cause.class = SCAN_UNWRITTEN;
    }
    return own && (class != SCAN_UNWRITTEN || own->carrier_count) ? *own : found;
}

static void take_in(const struct scan_record *records)
{
    static struct taint after[SCAN_TASKS];
    struct deed deed = deed_of(&records->occasion);
    for (uint32_t i = 0; i < records->count * SCAN_CLASSES; i++) {
        const struct scan_record *record = &records[i / SCAN_CLASSES];
        enum scan_class class = i % SCAN_CLASSES;
        const struct trail *own = trail_in(owner_of(record), class);
        struct trail *trail = &after[i / SCAN_CLASSES].trails[class];
        if (owner_of(record) && record->found[class].bytes)
            *trail = deed.step.api ? after_write(&deed, records, record, class)
                                   : after_look(record, class);
        else if (own && record->task.flags & SCAN_PART)
            *trail = *own;
        else
            trail->origin.record = NULL;
    }
    for (uint32_t i = 0; i < records->count; i++) {
        struct allocation *buffer = owner_of(&records[i]);
        if (buffer && !buffer->values.taint)
            buffer->values.taint = calloc_or_die(1, sizeof *after);
        if (buffer)
            *buffer->values.taint = after[i];
    }
}

/* A buffer that is only partly filled is often copied whole, so that counts only for a framework's
 * numbers. */
static void arrive(const struct scan_record *record)
{
    const struct allocation *buffer = owner_of(record);
    bool has_unwritten = is_all(record, SCAN_UNWRITTEN) ||
                         (record->found[SCAN_UNWRITTEN].bytes > sizeof(float) && buffer &&
                          buffer->layout && record->task.type != SCAN_OPAQUE);
    enum scan_class class =
        has_unwritten && settings.checks & CHECK_INIT ? SCAN_UNWRITTEN : SCAN_NAN;
    if (!buffer || !record->found[class].bytes)
        return;
    struct trail trail = after_look(record, class);
    arrival_report(&trail, deed_of(&record->occasion).step, buffer);
}

void trail_follow(void)
{
    struct scan_record records[SCAN_TASKS];
    while ((records->count = scans_take(records))) {
        for (uint32_t i = 0; records->task.flags & SCAN_TO_HOST && i < records->count; i++)
            arrive(&records[i]);
        if (!(records->task.flags & SCAN_TO_HOST))
            take_in(records);
    }
}
