/* Finds code, functions and source lines in a cubin. */
#include "diagnose/cubin.h"

#include "common/places.h"
#include "diagnose/frames.h"
#include "diagnose/text.h"

#include <gelf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SYMBOL_IS_KERNEL = 0x10 /* in st_other */, INLINE_LIMIT = 64 };

/* Where cubin_place puts a function: above all the others, which start at 0. */
static const uint64_t PLACED_ADDRESS = UINT64_C(1) << 40;

struct cubin {
    unsigned char *image;
    size_t size;
    Elf *elf;
    Dwarf *dwarf;
    Elf_Data *symbols;
    size_t symbol_count;
    size_t names;  /* the string table's section */
    size_t placed; /* the section at PLACED_ADDRESS, or 0 */
};

static Elf *open_image(void *image, size_t size)
{
    elf_version(EV_CURRENT);
    Elf *elf = size <= CUBIN_SIZE_LIMIT ? elf_memory(image, size) : NULL;
    GElf_Ehdr header;
    if (gelf_getehdr(elf, &header) && header.e_machine == EM_CUDA &&
        header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_ident[EI_DATA] == ELFDATA2LSB)
        return elf;
    elf_end(elf);
    return NULL;
}

static bool lies_in_image(const GElf_Shdr *header, size_t size)
{
    return header->sh_offset <= size && header->sh_size <= size - header->sh_offset;
}

/* Code that was never loaded has address 0. */
static Elf_Scn *find_code(Elf *elf, uint64_t address, GElf_Shdr *header)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, header) && (header->sh_flags & SHF_EXECINSTR) &&
            header->sh_addr && address - header->sh_addr < header->sh_size)
            return section;
    return NULL;
}

bool cubin_image_holds(void *image, size_t size, uint64_t address)
{
    Elf *elf = open_image(image, size);
    GElf_Shdr header;
    bool holds = elf && find_code(elf, address, &header);
    elf_end(elf);
    return holds;
}

static struct cubin *adopt(unsigned char *image, size_t size)
{
    struct cubin *cubin = xmalloc(sizeof *cubin);
    *cubin = (struct cubin){.image = image, .size = size, .elf = open_image(image, size)};
    if (!cubin->elf) {
        cubin_close(cubin);
        return NULL;
    }
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(cubin->elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_SYMTAB)
            continue;
        cubin->symbols = elf_getdata(section, NULL);
        cubin->symbol_count = cubin->symbols ? cubin->symbols->d_size / sizeof(Elf64_Sym) : 0;
        cubin->names = header.sh_link;
    }
    return cubin;
}

struct cubin *cubin_copy(const void *image, size_t size)
{
    return size <= CUBIN_SIZE_LIMIT ? adopt(xmemdup(image, size, size), size) : NULL;
}

struct cubin *cubin_read(const char *path, char problem[DIAGNOSE_PROBLEM_SIZE])
{
    struct stat status;
    int file = text_open_file(path, &status, problem);
    if (file < 0)
        return NULL;
    struct cubin *cubin = NULL;
    text_fail(problem, "not a cubin of at most 1 GiB");
    if (status.st_size <= CUBIN_SIZE_LIMIT) {
        unsigned char *image = xmalloc(status.st_size);
        ssize_t size = read(file, image, status.st_size);
        cubin = adopt(image, size < 0 ? 0 : size);
    }
    close(file);
    return cubin;
}

void cubin_close(struct cubin *cubin)
{
    if (!cubin)
        return;
    dwarf_end(cubin->dwarf);
    elf_end(cubin->elf);
    free(cubin->image);
    free(cubin);
}

/* A kernel's private copy of a function is called $kernel$function. */
static const char *own_name(const char *symbol)
{
    return symbol && symbol[0] == '$' ? strrchr(symbol, '$') + 1 : symbol;
}

/* Returns the name of a symbol that is a function, or NULL. */
static const char *get_function(const struct cubin *cubin, size_t index, GElf_Sym *symbol)
{
    if (!gelf_getsym(cubin->symbols, (int)index, symbol) ||
        GELF_ST_TYPE(symbol->st_info) != STT_FUNC)
        return NULL;
    if (cubin->placed && symbol->st_shndx == cubin->placed)
        symbol->st_value += PLACED_ADDRESS;
    return elf_strptr(cubin->elf, cubin->names, symbol->st_name);
}

/* Applies those relocations of a debug section that point into the placed code. */
static void relocate(struct cubin *cubin, const GElf_Shdr *table)
{
    GElf_Shdr target;
    size_t entry_size = table->sh_type == SHT_RELA ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
    size_t section_names;
    if (!gelf_getshdr(elf_getscn(cubin->elf, table->sh_info), &target) ||
        elf_getshdrstrndx(cubin->elf, &section_names) || !lies_in_image(table, cubin->size) ||
        !lies_in_image(&target, cubin->size) || target.sh_size < sizeof(uint64_t))
        return;
    static const char *const wanted[] = {".debug_line", ".debug_info", NULL};
    if (!text_starts_with_any(elf_strptr(cubin->elf, section_names, target.sh_name), wanted))
        return;

    for (size_t at = 0; at + entry_size <= table->sh_size; at += entry_size) {
        Elf64_Rela entry = {0};
        GElf_Sym symbol;
        memcpy(&entry, cubin->image + table->sh_offset + at, entry_size);
        if (!gelf_getsym(cubin->symbols, (int)ELF64_R_SYM(entry.r_info), &symbol) ||
            symbol.st_shndx != cubin->placed || entry.r_offset > target.sh_size - sizeof(uint64_t))
            continue;
        unsigned char *place = cubin->image + target.sh_offset + entry.r_offset;
        uint64_t value = entry.r_addend;
        if (table->sh_type == SHT_REL)
            memcpy(&value, place, sizeof value);
        value += PLACED_ADDRESS + symbol.st_value;
        memcpy(place, &value, sizeof value);
    }
}

uint64_t cubin_place(struct cubin *cubin, const char *function)
{
    GElf_Sym symbol;
    size_t index = 0;
    for (; index < cubin->symbol_count; index++) {
        const char *name = get_function(cubin, index, &symbol);
        if (name && symbol.st_shndx &&
            (!strcmp(name, function) || !strcmp(own_name(name), function)))
            break;
    }
    GElf_Shdr header;
    if (index == cubin->symbol_count ||
        !gelf_getshdr(elf_getscn(cubin->elf, symbol.st_shndx), &header))
        return 0;
    if (header.sh_addr)
        return symbol.st_value;

    cubin->placed = symbol.st_shndx;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(cubin->elf, section));)
        if (gelf_getshdr(section, &header) &&
            (header.sh_type == SHT_RELA || header.sh_type == SHT_REL))
            relocate(cubin, &header);
    return PLACED_ADDRESS + symbol.st_value;
}

struct cubin_function cubin_function_at(const struct cubin *cubin, uint64_t address)
{
    struct cubin_function function = {0};
    uint64_t smallest = UINT64_MAX;
    for (size_t i = 0; i < cubin->symbol_count; i++) {
        GElf_Sym symbol;
        const char *name = get_function(cubin, i, &symbol);
        if (!name || !symbol.st_value || address - symbol.st_value >= symbol.st_size)
            continue;
        if (symbol.st_other & SYMBOL_IS_KERNEL)
            function.kernel = name;
        if (symbol.st_size < smallest) {
            smallest = symbol.st_size;
            function.name = own_name(name);
            function.start = symbol.st_value;
        }
    }
    return function;
}

/* Returns the table of a checked copy whose code has this header, or NULL. */
static const unsigned char *find_places(const struct cubin *cubin, const GElf_Shdr *code,
                                        struct places *counts)
{
    size_t names;
    GElf_Shdr header;
    if (elf_getshdrstrndx(cubin->elf, &names))
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(cubin->elf, section));) {
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(cubin->elf, names, header.sh_name) : NULL;
        if (!name || strcmp(name, PLACES_SECTION) != 0 || !lies_in_image(&header, cubin->size) ||
            header.sh_size < sizeof *counts)
            continue;
        memcpy(counts, cubin->image + header.sh_offset, sizeof *counts);
        uint64_t original = counts->original_count, added = counts->added_count;
        if ((original + added) * INSTRUCTION_BYTES == code->sh_size &&
            header.sh_size ==
                sizeof *counts + added * sizeof(uint32_t) + original * INSTRUCTION_BYTES)
            return cubin->image + header.sh_offset + sizeof *counts;
    }
    return NULL;
}

uint64_t cubin_original_address(const struct cubin *cubin, uint64_t address)
{
    GElf_Shdr header;
    struct places counts;
    const unsigned char *table =
        find_code(cubin->elf, address, &header) ? find_places(cubin, &header, &counts) : NULL;
    uint64_t index = table ? (address - header.sh_addr) / INSTRUCTION_BYTES : 0;
    if (!table || index < counts.original_count)
        return address;
    uint32_t place;
    memcpy(&place, table + (index - counts.original_count) * sizeof place, sizeof place);
    return header.sh_addr + (uint64_t)place * INSTRUCTION_BYTES;
}

struct cubin_code cubin_code_at(const struct cubin *cubin, uint64_t address)
{
    GElf_Shdr header;
    if (cubin->placed && gelf_getshdr(elf_getscn(cubin->elf, cubin->placed), &header))
        header.sh_addr = PLACED_ADDRESS;
    else if (!find_code(cubin->elf, address, &header))
        return (struct cubin_code){0};
    if (address - header.sh_addr >= header.sh_size || !lies_in_image(&header, cubin->size))
        return (struct cubin_code){0};
    struct places counts;
    const unsigned char *table = find_places(cubin, &header, &counts);
    if (table)
        return (struct cubin_code){table + counts.added_count * sizeof(uint32_t), header.sh_addr,
                                   (uint64_t)counts.original_count * INSTRUCTION_BYTES};
    return (struct cubin_code){cubin->image + header.sh_offset, header.sh_addr, header.sh_size};
}

unsigned cubin_capability(const struct cubin *cubin)
{
    enum { LAST_OLD_ABI = 7 };
    const Elf64_Ehdr *header = elf64_getehdr(cubin->elf);
    return header->e_flags >> (header->e_ident[EI_ABIVERSION] <= LAST_OLD_ABI ? 0 : 8) & 0xff;
}

/* A row of a line table, which libdw sorts by address, and the first row of its sequence. */
struct row {
    Dwarf_Lines *table;
    size_t index;
    size_t first;
};

static bool find_row(Dwarf *dwarf, uint64_t address, struct row *found)
{
    Dwarf_CU *unit = NULL;
    Dwarf_Lines *table;
    size_t count;
    for (Dwarf_Off at = 0; !dwarf_next_lines(dwarf, at, &at, &unit, NULL, NULL, &table, &count);) {
        bool inside = false;
        *found = (struct row){.table = table};
        for (size_t i = 0; i < count; i++) {
            Dwarf_Line *line = dwarf_onesrcline(table, i);
            Dwarf_Addr start;
            bool ends;
            if (dwarf_lineaddr(line, &start) || dwarf_lineendsequence(line, &ends) ||
                start > address)
                break;
            inside = !ends;
            found->index = i;
            if (ends)
                found->first = i + 1;
        }
        if (inside)
            return true;
    }
    return false;
}

/* Moves to the row of the call that was inlined here. libdw takes the caller's number as a position
 * in the table, but ptxas counts from the start of the sequence. */
static bool step_to_caller(struct row *row)
{
    Dwarf_Line *context = dwarf_linecontext(row->table, dwarf_onesrcline(row->table, row->index));
    for (size_t i = 0; context && row->first + i < row->index; i++) {
        if (dwarf_onesrcline(row->table, i) == context) {
            row->index = row->first + i;
            return true;
        }
    }
    return false;
}

/* Only -G writes units, and they carry no address ranges of their own. */
static Dwarf_Die *find_unit(Dwarf *dwarf, uint64_t address, Dwarf_Die *die)
{
    for (Dwarf_CU *unit = NULL; !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, die, NULL);)
        if (frames_unit_holds(die, address))
            return die;
    return NULL;
}

void cubin_add_frames(struct cubin *cubin, uint64_t address, json_t *frames)
{
    struct frame frame = {.function = cubin_function_at(cubin, address).name, .language = "device"};
    if (!cubin->dwarf)
        cubin->dwarf = dwarf_begin_elf(cubin->elf, DWARF_C_READ, NULL);
    struct row row;
    if (!cubin->dwarf || !find_row(cubin->dwarf, address, &row)) {
        frames_add(frames, &frame);
        return;
    }

    int depth = 0;
    for (;; depth++) {
        Dwarf_Line *line = dwarf_onesrcline(row.table, row.index);
        int number = 0;
        dwarf_lineno(line, &number);
        frame.file = dwarf_linesrc(line, NULL, NULL);
        frame.line = number;
        if (depth == INLINE_LIMIT || !step_to_caller(&row))
            break;
        struct frame inlined = frame;
        inlined.function = dwarf_linefunctionname(cubin->dwarf, line);
        inlined.inlined = true;
        frames_add(frames, &inlined);
    }
    Dwarf_Die unit;
    frames_add_inlined(frames, frame, depth ? NULL : find_unit(cubin->dwarf, address, &unit),
                       address);
}
