/* Makes the checked copy of a kernel. */
#include "rewrite/rewrite.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "common/places.h"
#include "rewrite/judge.h"
#include "rewrite/liveness.h"
#include "rewrite/numbers.h"
#include "rewrite/origins.h"
#include "rewrite/parameters.h"
#include "rewrite/shared.h"
#include "rewrite/stubs.h"
#include "rewrite/variables.h"

#include <stdlib.h>
#include <string.h>

struct work {
    const struct rewrite_request *request;
    struct rewritten *copy;
    struct cubin cubin;
    struct builder builder;
    unsigned code, attributes, bank, symbol;
    struct shared_variables variables;
    struct listing listing;
    uint64_t *origins, *strict_origins;
    struct assembly assembly;
    void *new_attributes, *new_bank, *places;
};

/* A launch from the device would run the copy's runtime, and textures are bound to one module. */
static const char *objection_to_symbols(const struct cubin *cubin)
{
    enum { FIRST_TEXTURE = STT_LOOS, LAST_TEXTURE = STT_HIOS };
    for (unsigned i = 1; i < cubin->symbol_count; i++) {
        const char *name = cubin_symbol_name(cubin, i);
        unsigned type = ELF64_ST_TYPE(cubin->symbols[i].st_info);
        if (type == STT_FUNC && (strstr(name, "cudaCDP") || strstr(name, "cudaLaunchDevice") ||
                                 strncmp(name, "cudaGraph", strlen("cudaGraph")) == 0))
            return "its module uses the device runtime";
        if (type >= FIRST_TEXTURE && type <= LAST_TEXTURE)
            return "its module has texture or surface references";
    }
    return NULL;
}

static void note_habits(struct work *work)
{
    enum { FORM_3 = 3, FORM_5 = 5 };
    const struct listing *listing = &work->listing;
    bool has_functions = false;
    for (unsigned i = 1; i < work->cubin.section_count; i++)
        has_functions |= i != work->code && work->cubin.sections[i].sh_flags & SHF_EXECINSTR;
    for (const struct step *step = listing->steps; step < listing->steps + listing->count; step++) {
        unsigned form = field(step->bits, 9, 3);
        bool has_constant = (form == FORM_3 || form == FORM_5) && step->operation < 0x140;
        bool calls_out = has_functions && step->operation == CODE_CALL_ABSOLUTE;
        work->copy->reads_constants |=
            calls_out || ((has_constant || step->operation == CODE_LOAD_CONSTANT ||
                           step->operation == CODE_LOAD_UNIFORM) &&
                          field(step->bits, 54, 5) == REWRITE_USER_BANK);
        if (calls_out && !work->copy->gap)
            work->copy->gap = "it calls functions that were compiled apart from it";
    }
}

static void set_registers(struct work *work, uint32_t count)
{
    enum { COUNT_AT = 24 }; /* before Hopper, the code's section has the count too */
    *cubin_function_number(&work->cubin, work->symbol, ATTRIBUTE_REGISTERS) = count;
    Elf64_Shdr *code = &work->cubin.sections[work->code];
    if (code->sh_info >> COUNT_AT)
        code->sh_info = count << COUNT_AT | work->symbol;
    FOR_EACH_ATTRIBUTE (each, &work->cubin, work->attributes) {
        if (each->id == ATTRIBUTE_REGISTERS_AT_MOST && each->format == ATTRIBUTE_OF_16_BITS)
            each->value = most(each->value, count);
    }
}

/* A recursive kernel's size is not known, and stays so. */
static void grow_stack(struct work *work)
{
    static const enum attribute_id sizes[] = {ATTRIBUTE_FRAME_BYTES, ATTRIBUTE_STACK_BYTES_AT_LEAST,
                                              ATTRIBUTE_STACK_BYTES_AT_MOST};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        uint32_t *bytes = cubin_function_number(&work->cubin, work->symbol, sizes[i]);
        if (bytes && *bytes < INT32_MAX)
            *bytes += JUDGE_STACK_BYTES;
    }
}

static const char *add_parameter(struct work *work)
{
    const struct cubin *cubin = &work->cubin;
    struct added_parameter added = {0, work->listing.family->parameters_offset,
                                    work->copy->parameter_offset, work->copy->parameter_bytes};
    for (unsigned i = 1; i < cubin->symbol_count; i++) {
        if (cubin->symbols[i].st_shndx == work->bank &&
            ELF64_ST_TYPE(cubin->symbols[i].st_info) == STT_SECTION)
            added.bank_symbol = i;
    }
    size_t old_size = cubin->sections[work->bank].sh_size;
    if (!added.bank_symbol || old_size > added.bank_offset + added.offset)
        return "its parameters are laid out in an unknown way";
    if (work->listing.family->id < HOPPER && added.offset + added.size > PARAMETERS_SMALL_LIMIT)
        return "its parameters are too large";
    struct part *attributes = &work->builder.parts[work->attributes];
    attributes->bytes = work->new_attributes =
        parameters_add(cubin, work->attributes, &added, &attributes->size);
    size_t size = added.bank_offset + added.offset + added.size;
    work->new_bank = memcpy(calloc_or_die(size, 1), cubin_contents(cubin, work->bank), old_size);
    work->builder.parts[work->bank] = (struct part){false, work->new_bank, size};
    return attributes->bytes ? NULL : "its parameters are too large";
}

/* Filling shared memory takes a barrier, which the kernel may not have had. */
static void declare_barrier(struct work *work)
{
    enum { COUNT_AT = 20, COUNT_MASK = 0x7f }; /* in an old cubin, among the code's flags */
    Elf64_Xword *flags = &work->cubin.sections[work->code].sh_flags;
    struct part *attributes = &work->builder.parts[work->attributes];
    bool has = *flags >> COUNT_AT & COUNT_MASK;
    FOR_EACH_ATTRIBUTE (each, &work->cubin, work->attributes)
        has |= each->id == ATTRIBUTE_BARRIERS;
    if (has || cubin_is_old(&work->cubin)) {
        *flags |= !has << COUNT_AT;
        return;
    }
    struct attribute one = {ATTRIBUTE_OF_8_BITS, ATTRIBUTE_BARRIERS, 1};
    char *longer = calloc_or_die(attributes->size + sizeof one, 1);
    memcpy(mempcpy(longer, attributes->bytes, attributes->size), &one, sizeof one);
    free(work->new_attributes);
    *attributes =
        (struct part){false, work->new_attributes = longer, attributes->size + sizeof one};
}

static void add_places(struct work *work)
{
    struct places counts = {work->listing.count, work->assembly.count - work->listing.count};
    size_t table = counts.added_count * sizeof(uint32_t);
    size_t code = (size_t)counts.original_count * INSTRUCTION_BYTES;
    char *bytes = work->places = calloc_or_die(1, sizeof counts + table + code);
    memcpy(bytes, &counts, sizeof counts);
    memcpy(bytes + sizeof counts, work->assembly.places + counts.original_count, table);
    memcpy(bytes + sizeof counts + table, cubin_contents(&work->cubin, work->code), code);
    work->builder.added_name = PLACES_SECTION;
    work->builder.added = (struct part){false, bytes, sizeof counts + table + code};
}

static const char *write_copy(struct work *work)
{
    const char *problem = add_parameter(work);
    if (problem)
        return problem;
    if (work->copy->fills_shared)
        declare_barrier(work);
    size_t size = work->assembly.count * sizeof(bits);
    work->builder.parts[work->code] = (struct part){false, work->assembly.code, size};
    work->cubin.symbols[work->symbol].st_size = size;
    add_places(work);
    work->copy->cubin = builder_write(&work->builder, &work->copy->size);
    return work->copy->cubin ? NULL : "it refers to another kernel";
}

static const char *run(struct work *work)
{
    const struct cubin *cubin = &work->cubin;
    struct rewritten *copy = work->copy;
    work->code = cubin_section(cubin, ".text.", work->request->kernel);
    work->attributes = cubin_section(cubin, ".nv.info.", work->request->kernel);
    work->bank = cubin_section(cubin, ".nv.constant0.", work->request->kernel);
    work->symbol = cubin_function_of(cubin, work->code);
    const uint32_t *count = cubin_function_number(cubin, work->symbol, ATTRIBUTE_REGISTERS);
    if (!work->code || !work->attributes || !work->bank || work->symbol >= cubin->symbol_count ||
        !count || *count > RZ)
        return "its code is laid out in an unknown way";
    uint32_t registers = copy->registers = *count;
    copy->parameter_offset = round_up(parameters_size(cubin, work->attributes), 16);

    const char *problem = objection_to_symbols(cubin);
    problem = problem ?: variables_share(&work->builder, work->request, &work->variables);
    problem = problem ?: listing_read(&work->listing, cubin, work->code, work->attributes);
    if (problem)
        return problem;
    if (work->request->checks_shared)
        shared_keep_apart(&work->listing);
    liveness_compute(&work->listing);
    work->origins = origins_find(&work->listing, work->request, work->variables.in_bank,
                                 work->variables.count, false, copy);
    if (!work->origins)
        return "its code is too large";
    if (work->request->checks_views)
        work->strict_origins = origins_find(&work->listing, work->request, work->variables.in_bank,
                                            work->variables.count, true, copy);
    work->assembly.family = work->listing.family;
    problem = stubs_add(&work->assembly, &work->listing, work->origins, work->strict_origins,
                        work->request, copy, &registers);
    if (problem)
        return problem;
    note_habits(work);
    numbers_find(&work->listing, work->origins, copy);
    set_registers(work, registers);
    grow_stack(work);
    return write_copy(work);
}

const char *rewrite(const void *kernel, size_t size, const struct rewrite_request *request,
                    struct rewritten *copy)
{
    *copy = (struct rewritten){0};
    struct work work = {.request = request, .copy = copy};
    void *bytes = memcpy(calloc_or_die(size, 1), kernel, size);
    const char *problem = "its code is damaged";
    if (cubin_open(&work.cubin, bytes, size)) {
        builder_begin(&work.builder, &work.cubin);
        problem = run(&work);
    }
    builder_release(&work.builder);
    listing_release(&work.listing);
    void *owned[] = {work.variables.in_bank, work.origins,         work.strict_origins,
                     work.assembly.code,     work.assembly.places, work.new_attributes,
                     work.new_bank,          work.places,          bytes};
    for (size_t i = 0; i < LENGTH(owned); i++)
        free(owned[i]);
    return problem;
}
