/* Reads a cubin, which may be damaged: its sections, symbols and attributes. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SECTION_ATTRIBUTES = SHT_LOPROC, SECTION_CALLS = SHT_LOPROC + 1, SYMBOL_IS_KERNEL = 0x10 };

struct cubin {
    unsigned char *bytes;
    size_t size;
    Elf64_Ehdr *header;
    Elf64_Shdr *sections;
    Elf64_Sym *symbols;
    unsigned section_count, symbol_count, symbol_table;
};

/* False unless every section, symbol and name lies within the bytes, which are aligned to 8. */
bool cubin_open(struct cubin *cubin, void *bytes, size_t size);

/* From before CUDA 13 or Blackwell, where some facts are kept in other places. */
bool cubin_is_old(const struct cubin *cubin);

/* Such as 90 for compute capability 9.0. */
unsigned cubin_architecture(const struct cubin *cubin);

/* False for variables with no first value, and for shared and local memory. */
bool cubin_has_bytes(const Elf64_Shdr *section);

const char *cubin_section_name(const struct cubin *cubin, unsigned section);
const char *cubin_symbol_name(const struct cubin *cubin, unsigned symbol);

/* Whether a symbol is one of the compiler's own strings and tables, which never change. */
bool cubin_is_literal(const char *name);

/* The section whose name is these two together, or 0. */
unsigned cubin_section(const struct cubin *cubin, const char *prefix, const char *name);

static inline unsigned char *cubin_contents(const struct cubin *cubin, unsigned section)
{
    return cubin->bytes + cubin->sections[section].sh_offset;
}

/* Reads one entry of a section of relocations, of either form. False past the last. */
bool cubin_relocation(const struct cubin *cubin, unsigned section, size_t index, Elf64_Rela *entry);

enum attribute_id {
    ATTRIBUTE_PARAMETER_BANK = 0x0a,
    ATTRIBUTE_EXTERNS = 0x0f,
    ATTRIBUTE_FRAME_BYTES = 0x11,
    ATTRIBUTE_STACK_BYTES_AT_LEAST = 0x12,
    ATTRIBUTE_PARAMETER = 0x17,
    ATTRIBUTE_PARAMETER_BYTES = 0x19,
    ATTRIBUTE_REGISTERS_AT_MOST = 0x1b,
    ATTRIBUTE_STACK_BYTES_AT_MOST = 0x23,
    ATTRIBUTE_REGISTERS = 0x2f,
    ATTRIBUTE_BRANCH_TARGETS = 0x34,
    ATTRIBUTE_UNUSED_BYTES = 0x44,
    ATTRIBUTE_LARGE_PARAMETER = 0x45,
    ATTRIBUTE_BARRIERS = 0x4c,

    /* Lists of the offsets of instructions. */
    ATTRIBUTE_EXITS = 0x1c,
    ATTRIBUTE_BLOCK_INDEX_READS = 0x1d,
    ATTRIBUTE_CACHE_MODES = 0x25,
    ATTRIBUTE_SYSTEM_ATOMICS = 0x27,
    ATTRIBUTE_COOPERATIVE = 0x28,
    ATTRIBUTE_HALF_ATOMICS = 0x2d,
    ATTRIBUTE_WARP_WIDE = 0x31,
    ATTRIBUTE_MEMORY_BARRIERS = 0x39,
    ATTRIBUTE_WORKAROUND = 0x47,
};

enum { ATTRIBUTE_OF_8_BITS = 2, ATTRIBUTE_OF_16_BITS = 3, ATTRIBUTE_OF_WORDS = 4 };

struct attribute {
    uint8_t format, id;
    uint16_t value; /* or else the size of the words, in bytes */
    uint32_t words[];
};

static inline size_t attribute_words(const struct attribute *attribute)
{
    return attribute->format == ATTRIBUTE_OF_WORDS ? attribute->value / 4 : 0;
}

/* The one after `previous`, or with NULL the first. Returns NULL after the last whole one. */
struct attribute *attribute_next(const void *bytes, size_t size, const struct attribute *previous);

static inline size_t cubin_attribute_bytes(const struct cubin *cubin, unsigned section)
{
    const Elf64_Shdr *header = &cubin->sections[section];
    return header->sh_type == SECTION_ATTRIBUTES ? header->sh_size : 0;
}

#define FOR_EACH_ATTRIBUTE_IN(each, bytes, size)                                                   \
    for (struct attribute *each = NULL; (each = attribute_next(bytes, size, each));)
#define FOR_EACH_ATTRIBUTE(each, cubin, section)                                                   \
    FOR_EACH_ATTRIBUTE_IN (each, cubin_contents(cubin, section),                                   \
                           cubin_attribute_bytes(cubin, section))

/* One of the numbers that .nv.info has for a function, or NULL. */
uint32_t *cubin_function_number(const struct cubin *cubin, unsigned symbol, enum attribute_id id);

/* The symbol of the function that a section of code begins with. */
static inline unsigned cubin_function_of(const struct cubin *cubin, unsigned code)
{
    return cubin->sections[code].sh_info & 0xffffff;
}
