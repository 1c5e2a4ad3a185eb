/* Reads a cubin, which may be damaged: its sections, symbols and attributes. */
#include "common/cubin.h"

#include <string.h>

enum { LAST_OLD_ABI = 7, SECTION_GLOBALS = SHT_LOPROC + 7, SECTION_SHARED = SHT_LOPROC + 10 };

bool cubin_has_bytes(const Elf64_Shdr *section)
{
    return section->sh_type != SHT_NULL && section->sh_type != SHT_NOBITS &&
           section->sh_type != SECTION_GLOBALS && section->sh_type != SECTION_SHARED;
}

static bool holds(const struct cubin *cubin, uint64_t offset, uint64_t size, unsigned alignment)
{
    return offset <= cubin->size && size <= cubin->size - offset && offset % alignment == 0;
}

static bool has_name(const struct cubin *cubin, unsigned table, uint32_t offset)
{
    if (table >= cubin->section_count || cubin->sections[table].sh_type != SHT_STRTAB)
        return false;
    uint64_t size = cubin->sections[table].sh_size;
    return offset < size && !cubin_contents(cubin, table)[size - 1];
}

static bool sections_are_whole(struct cubin *cubin)
{
    for (unsigned i = 0; i < cubin->section_count; i++) {
        const Elf64_Shdr *section = &cubin->sections[i];
        unsigned alignment = section->sh_type == SHT_SYMTAB           ? 8
                             : section->sh_type == SECTION_ATTRIBUTES ? 4
                                                                      : 1;
        if (cubin_has_bytes(section) &&
            !holds(cubin, section->sh_offset, section->sh_size, alignment))
            return false;
        if (section->sh_type == SHT_SYMTAB)
            cubin->symbol_table = i;
    }
    for (unsigned i = 0; i < cubin->section_count; i++) {
        if (!has_name(cubin, cubin->header->e_shstrndx, cubin->sections[i].sh_name))
            return false;
    }
    return cubin->symbol_table;
}

bool cubin_open(struct cubin *cubin, void *bytes, size_t size)
{
    *cubin = (struct cubin){.bytes = bytes, .size = size, .header = bytes};
    const Elf64_Ehdr *header = bytes;
    if (size < sizeof *header || memcmp(bytes, ELFMAG, SELFMAG) != 0 ||
        header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != EM_CUDA ||
        !holds(cubin, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr), 8))
        return false;
    cubin->sections = (Elf64_Shdr *)(cubin->bytes + header->e_shoff);
    cubin->section_count = header->e_shnum;
    if (!sections_are_whole(cubin))
        return false;
    const Elf64_Shdr *table = &cubin->sections[cubin->symbol_table];
    cubin->symbols = (Elf64_Sym *)cubin_contents(cubin, cubin->symbol_table);
    cubin->symbol_count = table->sh_size / sizeof(Elf64_Sym);
    for (unsigned i = 0; i < cubin->symbol_count; i++) {
        if (!has_name(cubin, table->sh_link, cubin->symbols[i].st_name))
            return false;
    }
    return true;
}

bool cubin_is_old(const struct cubin *cubin)
{
    return cubin->header->e_ident[EI_ABIVERSION] <= LAST_OLD_ABI;
}

unsigned cubin_architecture(const struct cubin *cubin)
{
    return cubin->header->e_flags >> (cubin_is_old(cubin) ? 0 : 8) & 0xff;
}

const char *cubin_section_name(const struct cubin *cubin, unsigned section)
{
    return (const char *)cubin_contents(cubin, cubin->header->e_shstrndx) +
           cubin->sections[section].sh_name;
}

const char *cubin_symbol_name(const struct cubin *cubin, unsigned symbol)
{
    return (const char *)cubin_contents(cubin, cubin->sections[cubin->symbol_table].sh_link) +
           cubin->symbols[symbol].st_name;
}

bool cubin_is_literal(const char *name)
{
    return *name == '$' || strncmp(name, "__unnamed_", strlen("__unnamed_")) == 0 ||
           strncmp(name, "__cudart_", strlen("__cudart_")) == 0;
}

unsigned cubin_section(const struct cubin *cubin, const char *prefix, const char *name)
{
    size_t length = strlen(prefix);
    for (unsigned i = 1; i < cubin->section_count; i++) {
        const char *title = cubin_section_name(cubin, i);
        if (strncmp(title, prefix, length) == 0 && strcmp(title + length, name) == 0)
            return cubin_has_bytes(&cubin->sections[i]) ? i : 0;
    }
    return 0;
}

bool cubin_relocation(const struct cubin *cubin, unsigned section, size_t index, Elf64_Rela *entry)
{
    const Elf64_Shdr *table = &cubin->sections[section];
    size_t size = table->sh_type == SHT_RELA ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
    if ((table->sh_type != SHT_RELA && table->sh_type != SHT_REL) || index >= table->sh_size / size)
        return false;
    *entry = (Elf64_Rela){0};
    memcpy(entry, cubin_contents(cubin, section) + index * size, size);
    return true;
}

struct attribute *attribute_next(const void *bytes, size_t size, const struct attribute *previous)
{
    const unsigned char *start = bytes;
    size_t at =
        previous ? (const unsigned char *)(previous->words + attribute_words(previous)) - start : 0;
    struct attribute *next = (struct attribute *)(start + at);
    return at + sizeof *next <= size && at + sizeof *next + 4 * attribute_words(next) <= size
               ? next
               : NULL;
}

uint32_t *cubin_function_number(const struct cubin *cubin, unsigned symbol, enum attribute_id id)
{
    unsigned section = cubin_section(cubin, ".nv.info", "");
    FOR_EACH_ATTRIBUTE (each, cubin, section) {
        if (each->id == id && attribute_words(each) == 2 && each->words[0] == symbol)
            return &each->words[1];
    }
    return NULL;
}
