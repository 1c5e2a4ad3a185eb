/* The comparisons that tell whether an address is plainly fine, and the bounds that they use. */
#include "rewrite/probes.h"

#include "base/platform.h"
#include "rewrite/judge.h"
#include "rewrite/origins.h"

struct probe probe_of(const struct writer *writer, const struct site *site)
{
    return (struct probe){
        .base = site->base,
        .condition = site->source == PT ? site->guard : site->source,
        .alignment = site->fills || site->offset & site->alignment ? 0 : site->alignment,
        .first = site->offset - (int32_t)(site->fills ? site->alignment : 0),
        .end = site->offset + (int32_t)site->bytes,
        .origin = writer->origins[site->index],
    };
}

static int guess_for(struct writer *writer, const struct probe *probe)
{
    struct rewritten *copy = writer->copy;
    uint64_t pointers = probe->origin & ORIGIN_POINTERS;
    unsigned real = 0;
    for (uint32_t i = 0; i < copy->pointer_count; i++) {
        const struct rewrite_pointer *pointer = &copy->pointers[i];
        real += pointers >> i & 1 &&
                (pointer->variable || writer->request->words[pointer->offset / 8] == WORD_POINTER);
    }
    writer->copy->pointers_used |= pointers;
    if (!real && (!pointers || probe->origin != pointers)) {
        writer->has_other_origins = true;
        copy->follows_memory |= (probe->origin & ORIGIN_MEMORY) != 0;
        return NO_GUESS;
    }
    if (real > 1)
        return NO_GUESS;
    for (uint32_t i = 0; i < copy->guess_count; i++) {
        const struct rewrite_guess *guess = &copy->guesses[i];
        if (guess->pointers == pointers && guess->first == probe->first && guess->end == probe->end)
            return (int)i;
    }
    if (copy->guess_count == REWRITE_GUESSES ||
        (writer->listing->family->id & BLACKWELL && copy->guess_count + 1 >= writer->load_limit))
        return NO_GUESS;
    copy->guesses[copy->guess_count] = (struct rewrite_guess){pointers, probe->first, probe->end};
    return (int)copy->guess_count++;
}

/* Origins that have a load in common share a cache, since that load may fill it. */
static unsigned owner_of(struct writer *writer, uint64_t origin)
{
    for (unsigned owner = 0; owner < writer->owner_count; owner++) {
        if (writer->owners[owner] == origin || writer->owners[owner] & origin & ORIGIN_PICKS) {
            writer->owners[owner] |= origin & ORIGIN_PICKS;
            return owner;
        }
    }
    if (writer->owner_count == LENGTH(writer->owners))
        return hash_mix(0, origin) % LENGTH(writer->owners);
    writer->owners[writer->owner_count] = origin;
    return writer->owner_count++;
}

unsigned caches_in_use(const struct writer *writer)
{
    return least(writer->cache_count, most(writer->owner_count, 1));
}

unsigned cache_of(const struct writer *writer, unsigned owner)
{
    if (!writer->cache_count)
        return 0;
    return writer->scratch + SCRATCH_UNIFORMS + owner % writer->cache_count * CACHE_REGISTERS;
}

unsigned cache_for(struct writer *writer, uint32_t name)
{
    return cache_of(writer, owner_of(writer, ORIGIN_WINDOW | name));
}

void find_bounds(struct writer *writer, struct probe *probe)
{
    struct rewritten *copy = writer->copy;
    copy->lowest_first = probe->first < copy->lowest_first ? probe->first : copy->lowest_first;
    copy->highest_end = probe->end > copy->highest_end ? probe->end : copy->highest_end;
    probe->guess = guess_for(writer, probe);
    /* What is allowed to one view is not to the next. */
    bool has_own = probe->guess == NO_GUESS || writer->request->checks_views;
    probe->cache = cache_of(writer, has_own ? owner_of(writer, probe->origin) : 0);
}

/* Blackwell's comparisons take no constants, so a warp loads these as it starts. */
enum { LOADED_AT = offsetof(struct copy_header, shared_end), LOADED_BYTES = 16 };

struct operand added_word(const struct writer *writer, uint32_t at)
{
    return writer->listing->family->id & BLACKWELL
               ? UNIFORM(writer->loaded + (at - writer->header - LOADED_AT) / 4)
               : CONSTANT(at);
}

static uint32_t bounds_at(const struct writer *writer, const struct probe *probe)
{
    return writer->header + sizeof(struct copy_header) + probe->guess * sizeof(struct copy_bounds);
}

/* Adds to the predicate whether the address leaves [first, last] or their one high word. */
static void emit_comparisons(struct assembly *out, const struct probe *probe, unsigned predicate,
                             bool begins, const struct operand bounds[3], unsigned last_stall)
{
    unsigned condition = probe->condition;
    emit(out,
         begins ? compare(predicate, probe->base + 1, UNEQUAL, bounds[0], AND, condition)
                : guarded(condition,
                          compare(predicate, probe->base + 1, UNEQUAL, bounds[0], OR, predicate)),
         STALL_CHAIN);
    if (probe->alignment)
        emit(out, guarded(condition, test(predicate, probe->base, probe->alignment, predicate)),
             STALL_CHAIN);
    emit(out, guarded(condition, compare(predicate, probe->base, LESS, bounds[1], OR, predicate)),
         STALL_CHAIN);
    emit(out,
         guarded(condition, compare(predicate, probe->base, GREATER, bounds[2], OR, predicate)),
         last_stall);
}

void emit_against_cache(struct writer *writer, const struct probe *probe, unsigned predicate,
                        bool begins, unsigned last_stall)
{
    unsigned begin = probe->cache + CACHE_BEGIN, end = writer->scratch;
    if (probe->first < 0) {
        emit(writer->out, add_uniform(writer->out->family, end + 1, begin, -probe->first),
             STALL_CHAIN);
        begin = end + 1;
    }
    emit(writer->out, add_uniform(writer->out->family, end, probe->cache + CACHE_END, -probe->end),
         STALL_ALU);
    struct operand bounds[] = {UNIFORM(probe->cache + CACHE_HIGH), UNIFORM(begin), UNIFORM(end)};
    emit_comparisons(writer->out, probe, predicate, begins, bounds, last_stall);
}

void emit_probe(struct writer *writer, const struct probe *probe, unsigned predicate, bool begins,
                unsigned last_stall)
{
    uint32_t at = bounds_at(writer, probe);
    if (probe->guess != NO_GUESS) {
        struct operand bounds[] = {added_word(writer, at + 4), added_word(writer, at),
                                   added_word(writer, at + 8)};
        emit_comparisons(writer->out, probe, predicate, begins, bounds, last_stall);
    } else if (probe->cache) {
        emit_against_cache(writer, probe, predicate, begins, last_stall);
    } else {
        emit(writer->out, compare(predicate, RZ, EQUAL, REGISTER(RZ), AND, PT), last_stall);
    }
}

unsigned gather_probes(struct writer *writer, const struct group *group,
                       struct probe probes[GROUP_LIMIT], uint8_t of_site[GROUP_LIMIT])
{
    const struct site *head = group->sites;
    unsigned count = 0, first_shared = head->guard != PT && head->source != PT;
    for (unsigned i = 0; i < group->count; i++) {
        struct probe own = probe_of(writer, &group->sites[i]),
                     *probe = probes + (i && first_shared);
        while (probe < probes + count &&
               (probe->base != own.base || probe->condition != own.condition ||
                probe->alignment != own.alignment))
            probe++;
        if (probe == probes + count)
            probes[count++] = own;
        probe->first = own.first < probe->first ? own.first : probe->first;
        probe->end = own.end > probe->end ? own.end : probe->end;
        of_site[i] = probe - probes;
    }
    for (unsigned i = 0; i < count; i++)
        find_bounds(writer, &probes[i]);
    return count;
}

void emit_whole_comparison(struct writer *writer, const struct probe *probe, unsigned predicate,
                           uint32_t failures[2])
{
    struct assembly *out = writer->out;
    for (unsigned side = 0; side < 2; side++) {
        uint32_t at = bounds_at(writer, probe) + side * sizeof(uint64_t);
        enum comparison beyond = side ? GREATER : LESS;
        bool tests_alignment = side && probe->alignment;
        emit(out, compare(predicate, probe->base, beyond, added_word(writer, at), AND, PT),
             STALL_CHAIN);
        emit(out,
             compare_high(predicate, probe->base + 1, beyond, added_word(writer, at + 4),
                          probe->condition, predicate),
             tests_alignment ? STALL_CHAIN : STALL_FAR);
        if (tests_alignment)
            emit(out,
                 guarded(probe->condition,
                         test(predicate, probe->base, probe->alignment, predicate)),
                 STALL_FAR);
        failures[side] = emit_branch_if_any(out, predicate);
    }
}

void emit_caching(struct writer *writer, const struct probe *probe)
{
    for (unsigned i = 0; probe->cache && i < CACHE_REGISTERS; i++)
        emit(writer->out, move_uniform(probe->cache + i, UNIFORM(writer->scratch + i)),
             STALL_BOARD);
}

void emit_emptying(struct writer *writer)
{
    for (unsigned i = 0; i < caches_in_use(writer); i++)
        emit(writer->out, move_uniform(cache_of(writer, i) + CACHE_HIGH, NUMBER(CACHE_EMPTY)), 1);
}

/* A warp starts with whatever an earlier one left in its uniform registers. */
void emit_prologue(struct writer *writer)
{
    struct assembly *out = writer->out;
    unsigned loads = least(writer->load_limit, writer->copy->guess_count + 1);
    divert(out, 0, STALL_BRANCH);
    emit_original(writer, 0, writer->listing->steps->bits);
    for (unsigned i = 0; i < loads; i++)
        emit(out,
             load_four_uniforms(writer->loaded + 4 * i,
                                writer->header + LOADED_AT + i * LOADED_BYTES),
             STALL_BOARD | SETS(0));
    emit_emptying(writer);
    if (loads)
        emit(out, nothing(), STALL_BOARD | WAITS(1));
}

/* The map in the parameter has room for the buffers that the kernel is likely to be given. */
void size_parameter(struct writer *writer)
{
    enum { MOST_BUFFERS = 16 };
    struct rewritten *copy = writer->copy;
    unsigned buffers = __builtin_popcountll(copy->pointers_used), given = 0;
    for (size_t i = 0; writer->has_other_origins && i < writer->request->word_count; i++)
        given += writer->request->words[i] == WORD_POINTER;
    copy->uses_only_pointers = !writer->has_other_origins;
    copy->zone_limit =
        2 * least(given > MOST_BUFFERS ? buffers : most(buffers, given) + 1, MOST_BUFFERS);
    copy->view_count = writer->request->checks_views ? copy->pointer_count : 0;
    copy->watch_limit = writer->request->watches ? most(copy->zone_limit / 2, 1) : 0;
    struct added_layout at = added_layout_of(copy);
    writer->views = writer->header + at.views;
    writer->watch = writer->header + at.watch;
    writer->map = writer->header + at.map;
    copy->watch_map = writer->watch + sizeof(struct copy_watch);
    copy->parameter_bytes = at.ends;
}

/* A pointer that is picked from an array among the arguments comes with the end of its buffer.
 * That fills the cache of the accesses through it, where the judge would take long. */
static void emit_priming(struct writer *writer, uint32_t index, unsigned cache, uint32_t ends)
{
    struct assembly *out = writer->out;
    const struct step *step = &writer->listing->steps[index];
    unsigned position = field(step->bits, FIRST_AT, step->result.uniform ? 6 : 8);
    int32_t offset = (int16_t)field(step->bits, 38, 16);
    divert(out, index, STALL_FAR | WAITS(field(step->bits, WAITS_AT, SCOREBOARDS)));
    if (!step->result.uniform) {
        emit(out, to_uniform(out->family, writer->scratch, position), STALL_FAR);
        position = writer->scratch;
    }
    emit(out, add_uniform(out->family, writer->scratch + 1, position, offset), STALL_FAR);
    emit(out, halve_uniform(writer->scratch, writer->scratch + 1), STALL_FAR);
    emit(out, load_uniform(cache + CACHE_BEGIN, writer->scratch + 1, 0), STALL_BOARD);
    emit(out, load_uniform(cache + CACHE_HIGH, writer->scratch + 1, 4), STALL_BOARD);
    emit(
        out,
        load_uniform(cache + CACHE_END, writer->scratch, ends - out->family->parameters_offset / 2),
        STALL_FAR);
    /* An odd end spoils the high word. */
    emit(out,
         multiply_add_uniform(cache + CACHE_HIGH, cache + CACHE_END, UINT32_C(1) << 31,
                              cache + CACHE_HIGH),
         STALL_BOARD);
    emit_original(writer, index, step->bits);
    emit_jump(out, index + 1);
}

void add_priming(struct writer *writer)
{
    struct rewritten *copy = writer->copy;
    const struct listing *listing = writer->listing;
    uint32_t ends = writer->header + copy->parameter_bytes;
    uint32_t end_bytes = copy->parameter_offset / 2;
    if (listing->family->id != HOPPER || !writer->cache_count || ends + end_bytes > INT16_MAX)
        return;
    for (uint32_t i = 1; i < listing->count; i++) {
        const struct step *step = &listing->steps[i];
        if (!origins_picks_pointer(step) || !step->movable || field(step->bits, GUARD_AT, 4) != PT)
            continue;
        unsigned owner = 0;
        while (owner < writer->owner_count &&
               !(writer->owners[owner] & writer->origins[i] & ORIGIN_PICKS))
            owner++;
        if (owner < writer->owner_count) {
            emit_priming(writer, i, cache_of(writer, owner), ends);
            copy->has_ends = true;
        }
    }
    copy->parameter_bytes += copy->has_ends ? end_bytes : 0;
}
