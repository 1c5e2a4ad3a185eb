/* Writes a new cubin from some of the sections and symbols of another. */
#include "rewrite/builder.h"

#include "base/fatal.h"
#include "base/platform.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SECTION_PROTOTYPES = SHT_LOPROC + 2, LARGEST_ALIGNMENT = 4096 };

struct output {
    const struct builder *builder;
    const struct cubin *cubin;
    FILE *file;
    uint32_t *section_numbers, *symbol_numbers; /* the new ones; 0 for what is dropped */
    uint32_t *symbol_names;
    Elf64_Shdr *sections;
    unsigned section_count, local_count;
    bool broken;
};

void builder_begin(struct builder *builder, const struct cubin *cubin)
{
    *builder = (struct builder){
        .cubin = cubin,
        .parts = calloc_or_die(cubin->section_count, sizeof *builder->parts),
        .dropped_symbols = calloc_or_die(cubin->symbol_count, sizeof(bool)),
    };
}

void builder_release(struct builder *builder)
{
    free(builder->parts);
    free(builder->dropped_symbols);
}

/* A kernel's constants belong to its code, and their relocations to them. */
void builder_drop_dependants(struct builder *builder)
{
    const struct cubin *cubin = builder->cubin;
    for (int depth = 0; depth < 2; depth++) {
        for (unsigned i = 1; i < cubin->section_count; i++) {
            const Elf64_Shdr *section = &cubin->sections[i];
            if (i != cubin->symbol_table && !(section->sh_flags & SHF_EXECINSTR) &&
                section->sh_info < cubin->section_count)
                builder->parts[i].dropped |= builder->parts[section->sh_info].dropped;
        }
    }
}

static uint32_t new_symbol(const struct output *out, uint64_t old)
{
    return old < out->cubin->symbol_count ? out->symbol_numbers[old] : 0;
}

static uint32_t new_section(const struct output *out, uint64_t old)
{
    return old < out->cubin->section_count ? out->section_numbers[old] : 0;
}

static void number_everything(struct output *out)
{
    const struct cubin *cubin = out->cubin;
    out->section_count = 1;
    for (unsigned i = 1; i < cubin->section_count; i++) {
        if (!out->builder->parts[i].dropped)
            out->section_numbers[i] = out->section_count++;
    }
    out->local_count = 1;
    for (unsigned i = 1, count = 1; i < cubin->symbol_count; i++) {
        unsigned section = cubin->symbols[i].st_shndx;
        if (out->builder->dropped_symbols[i] ||
            (section && section < SHN_LORESERVE && !new_section(out, section)))
            continue;
        out->symbol_numbers[i] = count++;
        if (i < cubin->sections[cubin->symbol_table].sh_info)
            out->local_count = count;
    }
}

static uint64_t position(const struct output *out)
{
    return (uint64_t)ftell(out->file);
}

static uint64_t align(struct output *out, uint64_t alignment)
{
    while (position(out) % least(most(alignment, 1), LARGEST_ALIGNMENT))
        fputc(0, out->file);
    return position(out);
}

static uint32_t write_name(struct output *out, uint64_t table, const char *name)
{
    uint32_t offset = position(out) - table;
    fwrite(name, 1, strlen(name) + 1, out->file);
    return offset;
}

/* Prototypes are named by their offsets in the table, which then stays as it is. */
static void write_symbol_names(struct output *out, unsigned table)
{
    const struct cubin *cubin = out->cubin;
    bool is_kept = false;
    for (unsigned i = 0; i < cubin->section_count; i++)
        is_kept |= cubin->sections[i].sh_type == SECTION_PROTOTYPES;
    uint64_t start = position(out);
    fwrite(cubin_contents(cubin, table), 1, is_kept ? cubin->sections[table].sh_size : 1,
           out->file);
    for (unsigned i = 1; i < cubin->symbol_count; i++) {
        if (out->symbol_numbers[i])
            out->symbol_names[i] = is_kept ? cubin->symbols[i].st_name
                                           : write_name(out, start, cubin_symbol_name(cubin, i));
    }
}

static void write_section_names(struct output *out)
{
    uint64_t start = position(out);
    fputc(0, out->file);
    for (unsigned i = 1; i < out->cubin->section_count; i++) {
        if (out->section_numbers[i])
            out->sections[out->section_numbers[i]].sh_name =
                write_name(out, start, cubin_section_name(out->cubin, i));
    }
    if (out->builder->added_name)
        out->sections[out->section_count].sh_name =
            write_name(out, start, out->builder->added_name);
}

static void write_symbols(struct output *out)
{
    for (unsigned i = 0; i < out->cubin->symbol_count; i++) {
        Elf64_Sym symbol = out->cubin->symbols[i];
        symbol.st_name = out->symbol_names[i];
        if (symbol.st_shndx < SHN_LORESERVE)
            symbol.st_shndx = new_section(out, symbol.st_shndx);
        if (!i || out->symbol_numbers[i])
            fwrite(&symbol, sizeof symbol, 1, out->file);
    }
}

static void write_relocations(struct output *out, unsigned section)
{
    const struct cubin *cubin = out->cubin;
    const Elf64_Shdr *table = &cubin->sections[section];
    bool is_loaded = table->sh_info < cubin->section_count &&
                     cubin->sections[table->sh_info].sh_flags & SHF_ALLOC;
    Elf64_Rela entry;
    for (size_t i = 0; cubin_relocation(cubin, section, i, &entry); i++) {
        uint64_t old = ELF64_R_SYM(entry.r_info);
        if (old && !new_symbol(out, old)) {
            bool is_resolved = old < cubin->symbol_count && out->builder->dropped_symbols[old];
            out->broken |= is_loaded && !is_resolved;
            continue;
        }
        entry.r_info = ELF64_R_INFO(new_symbol(out, old), ELF64_R_TYPE(entry.r_info));
        fwrite(&entry, table->sh_type == SHT_RELA ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel), 1,
               out->file);
    }
}

/* Those of the whole module begin with the function that they are about. */
static void write_attributes(struct output *out, const void *bytes, size_t size, bool of_module)
{
    FOR_EACH_ATTRIBUTE_IN (each, bytes, size) {
        size_t count = attribute_words(each);
        size_t symbols = each->id == ATTRIBUTE_EXTERNS                       ? count
                         : of_module || each->id == ATTRIBUTE_PARAMETER_BANK ? least(count, 1)
                                                                             : 0;
        if (of_module && symbols && each->words[0] && !new_symbol(out, each->words[0]))
            continue;
        fwrite(each, sizeof *each, 1, out->file);
        for (size_t i = 0; i < count; i++) {
            uint32_t word = i < symbols ? new_symbol(out, each->words[i]) : each->words[i];
            fwrite(&word, sizeof word, 1, out->file);
        }
    }
}

/* Pairs of a function and either another or a prototype. A negative number begins each list. */
static void write_calls(struct output *out, unsigned section)
{
    enum { CALLS = -1, ADDRESSES_TAKEN = -4 };
    int32_t list = 0, pair[2];
    for (size_t at = 0; at + sizeof pair <= out->cubin->sections[section].sh_size;
         at += sizeof pair) {
        memcpy(pair, cubin_contents(out->cubin, section) + at, sizeof pair);
        if (!pair[0] && pair[1] < 0)
            list = pair[1];
        else if (!(pair[0] = (int32_t)new_symbol(out, (uint32_t)pair[0])))
            continue;
        else if (list == CALLS || list == ADDRESSES_TAKEN)
            out->broken |= !(pair[1] = (int32_t)new_symbol(out, (uint32_t)pair[1]));
        fwrite(pair, sizeof pair, 1, out->file);
    }
}

static void write_contents(struct output *out, unsigned section)
{
    const struct cubin *cubin = out->cubin;
    const Elf64_Shdr *header = &cubin->sections[section];
    struct part part = out->builder->parts[section];
    if (!part.bytes)
        part = (struct part){false, cubin_contents(cubin, section), header->sh_size};
    if (section == cubin->header->e_shstrndx)
        write_section_names(out);
    else if (section == cubin->sections[cubin->symbol_table].sh_link)
        write_symbol_names(out, section);
    else if (section == cubin->symbol_table)
        write_symbols(out);
    else if (header->sh_type == SHT_RELA || header->sh_type == SHT_REL)
        write_relocations(out, section);
    else if (header->sh_type == SECTION_ATTRIBUTES)
        write_attributes(out, part.bytes, part.size, !header->sh_info);
    else if (header->sh_type == SECTION_CALLS || header->sh_type == SECTION_PROTOTYPES)
        write_calls(out, section);
    else
        fwrite(part.bytes, 1, part.size, out->file);
}

static void write_section(struct output *out, unsigned section)
{
    const Elf64_Shdr *old = &out->cubin->sections[section];
    Elf64_Shdr *header = &out->sections[out->section_numbers[section]];
    uint32_t name = header->sh_name;
    *header = *old;
    header->sh_name = name;
    header->sh_offset = align(out, old->sh_addralign);
    header->sh_link = new_section(out, old->sh_link);
    if (section == out->cubin->symbol_table)
        header->sh_info = out->local_count;
    else if (old->sh_flags & SHF_EXECINSTR)
        header->sh_info =
            (old->sh_info & ~0xffffffU) | new_symbol(out, cubin_function_of(out->cubin, section));
    else
        header->sh_info = new_section(out, old->sh_info);
    if (cubin_has_bytes(old)) {
        write_contents(out, section);
        header->sh_size = position(out) - header->sh_offset;
    }
}

/* One segment for the table itself, and one for each section that is loaded. */
static unsigned write_segments(struct output *out)
{
    unsigned count = 2;
    for (unsigned i = 1; i < out->section_count; i++)
        count += (out->sections[i].sh_flags & SHF_ALLOC) != 0;
    uint64_t size = count * sizeof(Elf64_Phdr);
    Elf64_Phdr segment = {PT_PHDR, PF_R, position(out), 0, 0, size, size, 8};
    fwrite(&segment, sizeof segment, 1, out->file);
    segment.p_type = PT_LOAD;
    fwrite(&segment, sizeof segment, 1, out->file);
    for (const Elf64_Shdr *each = out->sections; each < out->sections + out->section_count;
         each++) {
        segment.p_flags = PF_R | (each->sh_flags & SHF_WRITE ? PF_W : 0) |
                          (each->sh_flags & SHF_EXECINSTR ? PF_X : 0);
        segment.p_offset = each->sh_offset;
        segment.p_filesz = cubin_has_bytes(each) ? each->sh_size : 0;
        segment.p_memsz = each->sh_size;
        if (each->sh_flags & SHF_ALLOC)
            fwrite(&segment, sizeof segment, 1, out->file);
    }
    return count;
}

static Elf64_Ehdr write_all(struct output *out)
{
    const struct cubin *cubin = out->cubin;
    const struct builder *builder = out->builder;
    Elf64_Ehdr header = *cubin->header;
    unsigned names = cubin->sections[cubin->symbol_table].sh_link;
    out->broken = names == header.e_shstrndx || !new_section(out, names) ||
                  !new_section(out, header.e_shstrndx);
    if (out->broken)
        return header;
    fwrite(&header, sizeof header, 1, out->file);
    write_section(out, names);
    for (unsigned i = 1; i < cubin->section_count; i++) {
        if (out->section_numbers[i] && i != names)
            write_section(out, i);
    }
    if (builder->added_name) {
        Elf64_Shdr *added = &out->sections[out->section_count++];
        *added = (Elf64_Shdr){added->sh_name, SHT_PROGBITS, .sh_offset = align(out, 4),
                              .sh_size = builder->added.size, .sh_addralign = 4};
        fwrite(builder->added.bytes, 1, builder->added.size, out->file);
    }
    header.e_shstrndx = new_section(out, header.e_shstrndx);
    header.e_shoff = align(out, 8);
    header.e_shnum = out->section_count;
    fwrite(out->sections, sizeof *out->sections, out->section_count, out->file);
    header.e_phoff = position(out);
    header.e_phnum = write_segments(out);
    return header;
}

void *builder_write(struct builder *builder, size_t *size)
{
    const struct cubin *cubin = builder->cubin;
    char *bytes;
    struct output out = {
        builder,
        cubin,
        open_memstream(&bytes, size),
        calloc_or_die(cubin->section_count, sizeof(uint32_t)),
        calloc_or_die(cubin->symbol_count, sizeof(uint32_t)),
        calloc_or_die(cubin->symbol_count, sizeof(uint32_t)),
        .sections = calloc_or_die(cubin->section_count + 1, sizeof(Elf64_Shdr)),
    };
    if (!out.file)
        fatal("out of host memory");
    number_everything(&out);
    Elf64_Ehdr header = write_all(&out);
    out.broken |= ferror(out.file) | fclose(out.file);
    free(out.section_numbers);
    free(out.symbol_numbers);
    free(out.symbol_names);
    free(out.sections);
    if (!out.broken)
        return memcpy(bytes, &header, sizeof header);
    free(bytes);
    return NULL;
}
