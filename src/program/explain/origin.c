/* Finds the value that made the bad address. */
#include "explain/origin.h"

#include <stdlib.h>
#include <string.h>

enum { LARGEST_ROW = 1 << 16, POINTER_REACH = 1 << 20 };
#define LOWEST_POINTER (UINT64_C(1) << 32)

/* `offset` is negative if it is not known. */
static json_t *describe(const char *kind, const struct input *input, int64_t offset, unsigned size,
                        int64_t value, bool tested)
{
    return json_pack("{ss sI so si sb sb sI}", "kind", kind, "value", (json_int_t)value, "offset",
                     text_json_integer(offset >= 0, offset), "size", (int)size, "tested", tested,
                     "unwritten", offset >= 0 && inputs_unwritten(input, (uint64_t)offset, size),
                     "allocation", (json_int_t)input->raw.id);
}

/* The highest address that the bad byte can have. */
static uint64_t last_byte(const struct diagnosis *diagnosis)
{
    return diagnosis->address +
           (diagnosis->precision == PRECISION_PAGE ? diagnosis->page_size - 1 : 0);
}

/* Whether row `index` from `base` holds the bad byte. The sum wraps, as it does on the GPU. */
static bool row_fits(const struct diagnosis *diagnosis, uint64_t base, uint64_t index, uint64_t row)
{
    uint64_t doubt = last_byte(diagnosis) - diagnosis->address;
    return row && row <= LARGEST_ROW && last_byte(diagnosis) - (base + index * row) < row + doubt;
}

static json_t *canary_from(const struct diagnosis *diagnosis, const struct input *input,
                           uint64_t base)
{
    /* Either half of the word, with or without its sign. A negative one rounds the row down. */
    for (unsigned i = 0; i < 4; i++) {
        uint32_t half = (uint32_t)(input->canary >> 32 * (i % 2));
        int64_t index = i < 2 ? (int64_t)half : (int32_t)half;
        uint64_t row = (uint64_t)((int64_t)(last_byte(diagnosis) - base) / index);
        if (row_fits(diagnosis, base, (uint64_t)index, row) ||
            row_fits(diagnosis, base, (uint64_t)index, row + 1))
            return describe("canary", input, -1, sizeof half, index, false);
    }
    for (uint64_t row = 1; row <= LARGEST_ROW; row *= 2) {
        if (row_fits(diagnosis, base, input->canary, row))
            return describe("canary", input, -1, sizeof input->canary, (int64_t)input->canary,
                            false);
    }
    return NULL;
}

/* Such an index leads so far that any argument can have been the base. */
static json_t *find_canary(const struct inputs *inputs, const struct input *input)
{
    const struct diagnosis *diagnosis = inputs->diagnosis;
    json_t *origin = NULL;
    if (!input->canary || !input->argument || integers_ruled_out(inputs, input))
        return NULL;
    for (size_t i = 0; !origin && i < diagnosis->argument_count; i++) {
        if (diagnosis->arguments[i].buffer)
            origin = canary_from(diagnosis, input, diagnosis->arguments[i].value);
    }
    return origin;
}

static bool leads_to_address(const struct diagnosis *diagnosis, uint64_t pointer)
{
    if (diagnosis->owner && !diagnosis->inferred)
        return pointer - diagnosis->owner->raw.address <= diagnosis->owner->raw.size;
    return pointer >= LOWEST_POINTER && last_byte(diagnosis) - pointer < POINTER_REACH;
}

/* Of the pointers that lead to the address, the one that is nearest to it. */
static json_t *find_pointer(const struct inputs *inputs)
{
    const struct diagnosis *diagnosis = inputs->diagnosis;
    json_t *origin = NULL;
    uint64_t nearest = UINT64_MAX, word;
    for (const struct input *input = inputs->list; input < inputs->list + inputs->count; input++) {
        uint64_t size = input->bytes && input->argument ? input->raw.size : 0;
        for (uint64_t offset = 0; offset + sizeof word <= size; offset += sizeof word) {
            memcpy(&word, input->bytes + offset, sizeof word);
            uint64_t distance =
                word > diagnosis->address ? word - diagnosis->address : diagnosis->address - word;
            if (distance >= nearest || !leads_to_address(diagnosis, word))
                continue;
            nearest = distance;
            json_decref(origin);
            origin = describe("pointer", input, (int64_t)offset, sizeof word, (int64_t)word, false);
        }
    }
    return origin;
}

json_t *origin_by_match(const struct inputs *inputs)
{
    const struct diagnosis *diagnosis = inputs->diagnosis;
    json_t *origin = NULL;
    if (!diagnosis->precision)
        return NULL;
    for (size_t i = 0; !origin && i < inputs->count; i++)
        origin = find_canary(inputs, &inputs->list[i]);
    return origin || (diagnosis->pointer && !diagnosis->inferred) ? origin : find_pointer(inputs);
}

static enum rerun_outcome try_repaired(struct rerun *rerun, const struct suspect *suspect,
                                       bool keep)
{
    void *bytes = suspects_repair(suspect, keep);
    const struct integers *integers = &suspect->integers;
    enum rerun_outcome outcome = rerun_changed(rerun, integers->input, bytes,
                                               suspect->index * integers->size, integers->size);
    free(bytes);
    return outcome;
}

json_t *origin_by_test(struct rerun *rerun, const struct suspect *suspect)
{
    const struct integers *integers = &suspect->integers;
    enum rerun_outcome with =
        suspect->bad_count == 1 ? rerun_unchanged(rerun) : try_repaired(rerun, suspect, true);
    if (with != RERUN_SAME || try_repaired(rerun, suspect, false) != RERUN_CLEAN)
        return NULL;
    return describe(suspect->suspicion == SUSPICION_FITS_ADDRESS ? "index" : "value",
                    integers->input, (int64_t)(suspect->index * integers->size), integers->size,
                    suspect->value, true);
}
