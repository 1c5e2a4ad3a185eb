/* Turns what checked copies have recorded into incidents.
 *
 * An instruction is recorded again whenever it does worse, so its records are merged until its
 * launch has finished. */
#include "evidence/copy_records.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "base/state.h"
#include "common/instruction.h"
#include "evidence/access_report.h"
#include "evidence/lasting.h"
#include "evidence/queue.h"
#include "evidence/unwritten.h"
#include "heap/heap.h"
#include "heap/mapped.h"
#include "record/journal.h"
#include "rewrite/protocol.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <utlist.h>

/* Within this of a buffer, a plain run would usually have gone on. */
#define NEAR (2 * MIB)

/* A launch that still runs so long after a skipped access may be waiting for what it did not get.
 */
#define SKIPPING_PATIENCE (2 * SECONDS)

enum { EXPLAINED_SITES = 2 }; /* of one launch, for each buffer */

struct post {
    struct context *context;
    uint64_t context_serial;
    struct copy_post addresses;
    struct copy_mailbox *mailbox;
    uint32_t read;
    uint64_t failed_launch; /* which gave the lasting error */
    struct post *next;
};

/* One instruction's bad accesses in one launch. */
struct offence {
    struct post *post;
    struct copy_record first; /* of those that are outside altogether, if any is */
    uint64_t worst_address, span_start, span_end;
    unsigned worst_level;
    uint64_t launch, noticed;
    uint32_t node;
    uint64_t buffer; /* the id of the one that its first record was near, or 0 */
    uint32_t turn;   /* the number of the launch's first record near that buffer */
    uint8_t view;    /* the number of the one that it left, if that is all that it did */
    bool is_due, is_after_dump;
    struct offence *prev, *next;
};

static struct lock lock = {.rank = LOCK_ACCESSES};
static struct post *posts;
static struct offence *offences;
static bool any_offence;
static struct patched_function *enrolled;
static bool is_dumping;

/* Where the latest descriptor was made that leaves each of some buffers. */
static struct descriptor {
    uint64_t buffer;
    uint32_t stack;
} descriptors[1024];

void copy_records_note_descriptor(uint64_t buffer, uint32_t stack)
{
    descriptors[buffer % LENGTH(descriptors)] = (struct descriptor){buffer, stack};
}

static struct post *post_for(struct context *context)
{
    struct post *post;
    LL_SEARCH_SCALAR(posts, post, context, context);
    if (post)
        return post;
    post = calloc_or_die(1, sizeof *post);
    post->context = context;
    post->mailbox = map_or_die(sizeof *post->mailbox, MAP_PRIVATE);
    mapped_show_at(post->mailbox->mapped);
    madvise(post->mailbox, sizeof *post->mailbox, MADV_DONTFORK);
    post->next = posts;
    posts = post;
    return post;
}

/* Both go with the context. The mailbox is our own mapping, so that it can still be read. */
struct copy_post copy_records_post(struct context *context)
{
    struct post *post = post_for(context);
    if (post->context_serial == context->serial)
        return post->addresses;
    lock_take(&lock);
    memset(post->mailbox->records, 0, sizeof post->mailbox->records);
    post->mailbox->unskipped = 0;
    post->read = 0;
    post->context_serial = context->serial;
    lock_release(&lock);
    struct stream *stream = stream_own(context);
    CUdeviceptr scratch, mailbox;
    bool failed = !stream ||
                  DRIVER(cuMemHostRegister_v2(post->mailbox, sizeof *post->mailbox,
                                              CU_MEMHOSTREGISTER_DEVICEMAP)) ||
                  DRIVER(cuMemHostGetDevicePointer_v2(&mailbox, post->mailbox, 0)) ||
                  DRIVER(cuMemAlloc_v2(&scratch, sizeof(struct copy_scratch))) ||
                  DRIVER(cuMemsetD32Async(scratch, 0, sizeof(struct copy_scratch) / 4,
                                          stream->key.cu_stream)) ||
                  DRIVER(cuStreamSynchronize(stream->key.cu_stream));
    return post->addresses = failed ? (struct copy_post){0} : (struct copy_post){scratch, mailbox};
}

void copy_records_enrol(struct patched_function *function)
{
    static uint32_t serials;
    function->serial = ++serials;
    HASH_ADD(hh, enrolled, serial, sizeof function->serial, function);
}

static const struct copy_record *next_record(const struct post *post)
{
    return &post->mailbox->records[post->read % COPY_RECORDS];
}

/* How far the next record is past the one that we expect; negative until it has been written. */
static int32_t lead(const struct post *post)
{
    return (int32_t)(__atomic_load_n(&next_record(post)->number, __ATOMIC_ACQUIRE) - post->read -
                     1);
}

bool copy_records_waiting(void)
{
    for (const struct post *post = posts; post; post = post->next) {
        if (lead(post) >= 0)
            return true;
    }
    return any_offence;
}

/* A node's records are put down to the latest launch of its graph. */
static void find_launch(struct offence *offence)
{
    uint32_t ticket = offence->first.ticket;
    const struct operation *launch;
    for (uint64_t id = state.clock; (launch = log_launch(id)); id--) {
        const struct replay *replay =
            launch->replay && ticket >= FIRST_NODE_TICKET ? replay_find(launch->replay) : NULL;
        offence->node = replay ? ticket - replay->first_ticket : 0;
        if (launch->fence.stream &&
            (replay ? replay->first_ticket && offence->node < replay->node_count
                    : copy_ticket_of_launch(id) == ticket)) {
            offence->launch = id;
            return;
        }
    }
}

static struct access_origin origin_of(const struct offence *offence)
{
    return (struct access_origin){.launch = offence->launch,
                                  .node = offence->node,
                                  .span_start = offence->span_start,
                                  .span_end = offence->span_end,
                                  .view = offence->view};
}

static void find_turn(struct offence *offence)
{
    const struct offence *other;
    struct access_origin origin = origin_of(offence);
    const struct allocation *buffer = access_owner(&origin, offence->first.address);
    offence->buffer = buffer ? buffer->facts.id : 0;
    offence->turn = offence->first.number;
    DL_FOREACH (offences, other) {
        if (other->first.ticket == offence->first.ticket && other->buffer == offence->buffer)
            offence->turn = other->turn;
    }
}

static bool is_of_view(const struct copy_record *record)
{
    return record->level == COPY_OUTSIDE_VIEW;
}

static bool is_unwritten(const struct copy_record *record)
{
    return record->level == COPY_UNWRITTEN;
}

static void merge(struct post *post, struct copy_record *record)
{
    struct offence *offence;
    uint8_t view = is_of_view(record) ? record->last_byte >> 8 : 0;
    record->last_byte -= view << 8;
    DL_FOREACH (offences, offence) {
        if (offence->first.ticket == record->ticket && offence->first.site == record->site &&
            is_of_view(&offence->first) == is_of_view(record) &&
            is_unwritten(&offence->first) == is_unwritten(record))
            break;
    }
    if (!offence) {
        offence = calloc_or_die(1, sizeof *offence);
        *offence = (struct offence){post, *record, .span_start = UINT64_MAX, .noticed = clock_now(),
                                    .view = view};
        offence->is_after_dump = is_dumping;
        find_launch(offence);
        find_turn(offence);
        DL_APPEND(offences, offence);
    }
    /* The access that is nearest to its buffer is the easiest to understand. */
    if (record->level < offence->first.level || offence->first.level == COPY_PARTLY_OUTSIDE)
        offence->first = *record;
    if (record->level > offence->worst_level) {
        offence->worst_level = record->level;
        offence->worst_address = record->address;
    }
    offence->span_start = least(offence->span_start, record->address);
    offence->span_end = most(offence->span_end, record->address + record->last_byte + 1);
}

static void read_mailbox(struct post *post)
{
    for (int32_t ahead; (ahead = lead(post)) >= 0; post->read++) {
        if (ahead)
            journal_problem("Checked copies met more bad accesses than could be read in time. "
                            "Fix those that are reported or suppressed, or run with --mode=sync.");
        any_offence = true;
        post->read += ahead;
        struct copy_record record = *next_record(post);
        if (record.number_again != record.number || record.number_last != record.number)
            return;
        if (record.ticket != RERUN_TICKET)
            merge(post, &record);
    }
}

static bool is_finished(const struct offence *offence)
{
    const struct operation *launch = log_launch(offence->launch);
    return !launch || !launch->fence.stream || fence_passed(launch->fence);
}

static uint64_t offset_of(const struct offence *offence)
{
    return (uint64_t)((offence->first.site >> COPY_SITE_INDEX_AT) - 1) * INSTRUCTION_BYTES;
}

static struct instruction instruction_of(const struct offence *offence,
                                         const struct patched_function *function)
{
    struct instruction instruction = {.family = function->family};
    if (offset_of(offence) < function->code.size)
        memcpy(instruction.words, (const char *)function->code.bytes + offset_of(offence),
               INSTRUCTION_BYTES);
    return instruction;
}

/* False if its module has gone. */
static bool describe(const struct offence *offence, struct access_site *site,
                     struct patched_function **function)
{
    const struct copy_record *record = &offence->first;
    uint64_t offset = offset_of(offence);
    *function = HASH_AT(enrolled, serial, record->copy);
    if (!*function)
        return false;
    struct instruction instruction = instruction_of(offence, *function);
    const struct memory_form *form =
        family_memory_form(instruction.family, instruction_operation(instruction));
    struct sass_access access = {.space = SASS_GLOBAL};
    struct sass_bulk bulk;
    if (instruction_bulk(instruction, &bulk))
        access.direction = bulk.direction;
    else if (!instruction_access(instruction, &access))
        return false;
    bool reads = access.direction == ACCESS_READ;
    bool is_word = offence->worst_level == COPY_PARTLY_OUTSIDE && record->last_byte == 3;
    *site = (struct access_site){
        .pc = (*function)->pc + offset,
        .address = record->level == COPY_MISALIGNED || offence->worst_level < COPY_MISALIGNED
                       ? record->address
                       : offence->worst_address,
        .size = record->last_byte + 1,
        .is_write = !reads && !is_unwritten(record),
        .reason = is_unwritten(record)                      ? ACCESS_UNWRITTEN
                  : offence->worst_level == COPY_MISALIGNED ? ACCESS_MISALIGNED
                  : is_of_view(record)                      ? ACCESS_OUTSIDE_VIEW
                  : !is_word || form->kind == MEMORY_STORE  ? ACCESS_OUT_OF_BOUNDS
                  : reads                                   ? ACCESS_WORD_READ
                                                            : ACCESS_WORD_ATOMIC,
        .block = {record->block_x, record->block_y, record->block_z},
        .thread = {record->thread % 1024, record->thread >> 10 & 1023, record->thread >> 20},
        .count = 1,
    };
    if (access.space == SASS_SHARED) {
        site->space = ACCESS_IN_SHARED;
        site->limit = (record->address >> 32) - instruction.family->shared_start;
        site->address = (uint32_t)record->address - instruction.family->shared_start;
    }
    return true;
}

/* The error that a plain run would have got, or CUDA_SUCCESS. */
static CUresult native_error(const struct offence *offence, const struct record_allocation *owner)
{
    if (offence->worst_level == COPY_MISALIGNED)
        return CUDA_ERROR_MISALIGNED_ADDRESS;
    uint64_t address = offence->worst_address;
    bool is_near = owner->id && address + NEAR >= owner->address &&
                   address < owner->address + owner->size + NEAR;
    return is_near ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS;
}

static bool went_ahead_into(const struct offence *offence, const struct record_incident *fault)
{
    if (!fault || offence->first.was_skipped || offence->worst_level <= COPY_PARTLY_OUTSIDE)
        return false;
    return fault->error == (offence->worst_level == COPY_MISALIGNED ? CUDA_ERROR_MISALIGNED_ADDRESS
                                                                    : CUDA_ERROR_ILLEGAL_ADDRESS);
}

/* An unrolled loop offends at dozens of instructions, and each explanation takes a replay. */
static bool is_explained(const struct offence *offence, uint64_t buffer)
{
    static uint64_t last;
    static unsigned repeats;
    uint64_t key = hash_mix(hash_mix(offence->launch, offence->node), buffer);
    repeats = key == last ? repeats + 1 : 0;
    last = key;
    return repeats >= EXPLAINED_SITES;
}

/* A launch's map allows all of a buffer that it was given. */
static bool contradicts_map(const struct offence *offence, const struct allocation *buffer)
{
    const struct operation *launch = log_launch(offence->launch);
    return buffer && launch && launch->kernel && operation_mentions(launch, buffer) &&
           !allocation_live(buffer) && buffer->facts.died >= launch->id &&
           !buffer->has_declarations && !buffer->marks && offence->worst_level != COPY_MISALIGNED &&
           !is_of_view(&offence->first) && offence->span_start >= buffer->facts.address &&
           offence->span_end <= buffer->facts.address + buffer->facts.size;
}

/* Returns whether it caused the fault. */
static bool report(const struct offence *offence, const struct record_incident *fault)
{
    struct post *post = offence->post;
    struct access_site site;
    struct patched_function *function;
    /* A plain run would have stopped at the lasting error. */
    if ((lasting_of(post->context->device) && offence->launch >= post->failed_launch) ||
        !describe(offence, &site, &function) || site.reason == ACCESS_WORD_ATOMIC ||
        (site.reason == ACCESS_WORD_READ && function->swaps_words))
        return false;
    struct access_origin origin = origin_of(offence);
    if (site.reason == ACCESS_UNWRITTEN) {
        origin.span_start = origin.span_end = 0;
        unwritten_judge(&site, function, origin);
        return false;
    }
    const struct allocation *buffer = access_owner(&origin, site.address);
    struct record_allocation owner = buffer ? buffer->facts : (struct record_allocation){0};
    struct sass_bulk bulk;
    if (instruction_bulk(instruction_of(offence, function), &bulk) && bulk.rank &&
        descriptors[owner.id % LENGTH(descriptors)].buffer == owner.id)
        origin.descriptor_stack = descriptors[owner.id % LENGTH(descriptors)].stack;
    if (site.space == ACCESS_IN_SHARED)
        origin.span_start = origin.span_end = 0;
    bool is_our_error = contradicts_map(offence, buffer);
    if (is_our_error && offence->first.was_skipped)
        journal_problem("A checked copy skipped a correct access, so results may be wrong. That is "
                        "a fault in gpuguard; run with --rewrite=off.");
    else if (is_our_error)
        journal_note("A checked copy took a correct access for a bad one, and let it go ahead. "
                     "That is a fault in gpuguard; --rewrite=off avoids it.");
    if (is_our_error)
        return false;
    /* The kernel was handed a buffer that was made after its launch. */
    if (owner.born >= offence->launch && offence->launch && site.reason != ACCESS_MISALIGNED &&
        offence->span_start >= owner.address && offence->span_end <= owner.address + owner.size)
        return false;
    bool is_cause = went_ahead_into(offence, fault);
    CUresult error = offence->first.was_skipped ? native_error(offence, &owner) : CUDA_SUCCESS;
    if (error == CUDA_ERROR_ILLEGAL_ADDRESS && !owner.id)
        site.address = offence->worst_address;
    origin.is_explained = !error && !is_cause && is_explained(offence, owner.id);
    struct record_incident ending = {.error = is_cause ? fault->error : (int32_t)error};
    access_report(&site, function, ending.error ? &ending : NULL, &origin);
    if (error) {
        post->failed_launch = offence->launch;
        lasting_set(post->context->device, error);
    }
    return is_cause;
}

/* An atomic on 8 or 16 bits reads the enclosing word and then swaps it. */
static void note_swapped_words(void)
{
    const struct offence *offence;
    DL_FOREACH (offences, offence) {
        struct access_site site;
        struct patched_function *function;
        if (describe(offence, &site, &function))
            function->swaps_words |= site.reason == ACCESS_WORD_ATOMIC;
    }
}

/* A launch that goes on and on has its next such access made, which faults or reads what a plain
 * run would. If even that does not end it, the offence is reported as it stands. */
static bool has_waited_enough(struct offence *offence)
{
    if (clock_now() - offence->noticed < SKIPPING_PATIENCE)
        return false;
    if (!offence->first.was_skipped)
        return true;
    journal_note(
        "A kernel still ran 2 s after one of its accesses was skipped, perhaps waiting for "
        "what that did not do. Its later bad accesses went ahead.");
    __atomic_store_n(&offence->post->mailbox->unskipped, offence->first.ticket, __ATOMIC_RELEASE);
    offence->first.was_skipped = false;
    offence->noticed = clock_now();
    return false;
}

/* Within a launch, buffers come in the order of their first records, since a skipped load can lead
 * to the next bad access. For each, the nearest access comes first. Unwritten values can
 * lead to any of those. */
static int by_launch_and_distance(const struct offence *a, const struct offence *b)
{
    uint64_t keys[2][4];
    for (int i = 0; i < 2; i++) {
        const struct offence *each = i ? b : a;
        keys[i][0] = each->launch << REPLAY_INDEX_BITS | each->node;
        keys[i][1] = is_unwritten(&each->first) ? 0 : each->turn;
        keys[i][2] = each->first.level;
        keys[i][3] = each->first.address;
    }
    int k = 0;
    while (k < 3 && keys[0][k] == keys[1][k])
        k++;
    return (keys[0][k] > keys[1][k]) - (keys[0][k] < keys[1][k]);
}

static bool collect(const struct record_incident *fault, uint32_t withdrawn)
{
    struct offence *offence, *next;
    for (struct post *post = posts; post; post = post->next)
        read_mailbox(post);
    /* More may have been recorded just before a launch finished. */
    DL_FOREACH (offences, offence)
        offence->is_due = fault || offence->first.copy == withdrawn || is_finished(offence);
    for (struct post *post = posts; post; post = post->next)
        read_mailbox(post);
    note_swapped_words();
    DL_SORT(offences, by_launch_and_distance);
    bool explained = false;
    DL_FOREACH_SAFE (offences, offence, next) {
        /* A kernel whose last store faults still finishes. */
        bool awaits_fault = !fault && ((!offence->first.was_skipped && queue_has_fault()) ||
                                       (offence->is_after_dump && is_dumping));
        if (awaits_fault || (!offence->is_due && !has_waited_enough(offence)))
            continue;
        /* After its dump, the driver lets a kernel run on past a failed assertion. */
        if (!offence->is_after_dump || !fault || fault->error != CUDA_ERROR_ASSERT)
            explained |= report(offence, explained ? NULL : fault);
        DL_DELETE(offences, offence);
        free(offence);
    }
    any_offence = offences;
    return explained;
}

bool copy_records_explain(const struct record_incident *fault)
{
    if (!copy_records_waiting() && !fault)
        return false;
    LOCK_HOLD(&lock);
    return collect(fault, 0);
}

void copy_records_note_dump(bool is_under_way)
{
    LOCK_HOLD(&lock);
    for (struct post *post = posts; post; post = post->next)
        read_mailbox(post);
    is_dumping = is_under_way;
}

void copy_records_withdraw(struct patched_function *function)
{
    LOCK_HOLD(&lock);
    collect(NULL, function->serial);
    HASH_DEL(enrolled, function); /* NOLINT(clang-analyzer-core.NullDereference): uthash */
}
