/* Makes a copy use the original's __device__ variables, and have none of its own. */
#include "rewrite/variables.h"

#include "base/fatal.h"
#include "common/instruction.h"

#include <stdlib.h>
#include <string.h>

enum { ADDRESS = 2, GENERIC_ADDRESS = 4, LOW_IN_CODE = 56, HIGH_IN_CODE = 57 }; /* relocations */

static bool is_in_globals(const struct cubin *cubin, unsigned section)
{
    return section < cubin->section_count &&
           strncmp(cubin_section_name(cubin, section), ".nv.global", strlen(".nv.global")) == 0;
}

static bool is_variable(const struct cubin *cubin, unsigned symbol)
{
    return is_in_globals(cubin, cubin->symbols[symbol].st_shndx) &&
           ELF64_ST_TYPE(cubin->symbols[symbol].st_info) != STT_SECTION;
}

static bool apply(const struct cubin *cubin, unsigned table, const Elf64_Rela *entry,
                  uint64_t address)
{
    unsigned target = cubin->sections[table].sh_info, type = ELF64_R_TYPE(entry->r_info);
    const Elf64_Shdr *section = &cubin->sections[target];
    bool in_code = type == LOW_IN_CODE || type == HIGH_IN_CODE;
    if ((!in_code && type != ADDRESS && type != GENERIC_ADDRESS) || !cubin_has_bytes(section) ||
        section->sh_size < sizeof address || entry->r_offset > section->sh_size - sizeof address)
        return false;
    unsigned char *place = cubin_contents(cubin, target) + entry->r_offset + (in_code ? 4 : 0);
    size_t size = in_code ? 4 : 8;
    uint64_t addend = entry->r_addend;
    if (cubin->sections[table].sh_type == SHT_REL && type != HIGH_IN_CODE)
        memcpy(&addend, place, size);
    address = (address + addend) >> (type == HIGH_IN_CODE ? 32 : 0);
    memcpy(place, &address, size);
    return true;
}

static const char *resolve(struct builder *builder, const uint64_t *addresses,
                           struct shared_variables *shared)
{
    const struct cubin *cubin = builder->cubin;
    unsigned bank = cubin_section(cubin, ".nv.constant4", "");
    shared->count = bank ? cubin->sections[bank].sh_size / 8 : 0;
    shared->in_bank = calloc_or_die(shared->count, sizeof *shared->in_bank);
    for (unsigned table = 1; table < cubin->section_count; table++) {
        unsigned target = cubin->sections[table].sh_info;
        bool is_loaded =
            target < cubin->section_count && cubin->sections[target].sh_flags & SHF_ALLOC;
        Elf64_Rela entry;
        for (size_t i = 0; is_loaded && cubin_relocation(cubin, table, i, &entry); i++) {
            uint64_t symbol = ELF64_R_SYM(entry.r_info);
            if (symbol >= cubin->symbol_count ||
                !is_in_globals(cubin, cubin->symbols[symbol].st_shndx) ||
                cubin_is_literal(cubin_symbol_name(cubin, symbol)))
                continue;
            if (!addresses[symbol] || !apply(cubin, table, &entry, addresses[symbol]))
                return "it cannot share one of its module's variables";
            if (target == bank && entry.r_offset / 8 < shared->count)
                shared->in_bank[entry.r_offset / 8] = addresses[symbol];
        }
    }
    return NULL;
}

const char *variables_share(struct builder *builder, const struct rewrite_request *request,
                            struct shared_variables *shared)
{
    const struct cubin *cubin = builder->cubin;
    uint64_t *addresses = calloc_or_die(cubin->symbol_count, sizeof *addresses);
    for (unsigned i = 1; i < cubin->section_count; i++)
        builder->parts[i].dropped = is_in_globals(cubin, i);
    for (unsigned i = 1; i < cubin->symbol_count; i++) {
        const char *name = cubin_symbol_name(cubin, i);
        if (!is_variable(cubin, i))
            continue;
        if (cubin_is_literal(name)) {
            builder->parts[cubin->symbols[i].st_shndx].dropped = false;
        } else {
            addresses[i] = request->find_variable(request->context, name);
            builder->dropped_symbols[i] = true;
        }
    }
    builder_drop_dependants(builder);
    const char *problem = resolve(builder, addresses, shared);
    free(addresses);
    return problem;
}
