/* What the files that this process has loaded hold. */
#include "base/loaded.h"

#include "base/lock.h"
#include "base/processor.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static int find_protection(struct dl_phdr_info *info, __attribute__((unused)) size_t size,
                           void *address)
{
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            (uintptr_t)address - info->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                   (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return 0;
}

int loaded_protection(const void *address)
{
    return OUTSIDE(dl_iterate_phdr(find_protection, (void *)address));
}

static bool within(size_t file_size, uint64_t offset, uint64_t size)
{
    return offset <= file_size && size <= file_size - offset;
}

/* The loader has read the header, but not the sections. */
static void visit_table(const char *bytes, size_t size, uintptr_t bias, loaded_visitor *visit,
                        void *data)
{
    const ElfW(Ehdr) *header = (const void *)bytes;
    if (size < sizeof *header ||
        !within(size, header->e_shoff, header->e_shnum * sizeof(ElfW(Shdr))))
        return;
    const ElfW(Shdr) *sections = (const void *)(bytes + header->e_shoff);
    for (const ElfW(Shdr) *table = sections; table < sections + header->e_shnum; table++) {
        if (table->sh_type != SHT_SYMTAB || table->sh_link >= header->e_shnum)
            continue;
        const ElfW(Shdr) *names = &sections[table->sh_link];
        if (!within(size, table->sh_offset, table->sh_size) || !names->sh_size ||
            !within(size, names->sh_offset, names->sh_size) ||
            bytes[names->sh_offset + names->sh_size - 1])
            continue;
        const ElfW(Sym) *symbols = (const void *)(bytes + table->sh_offset);
        for (const ElfW(Sym) *each = symbols; each < symbols + table->sh_size / sizeof *each;
             each++) {
            if (each->st_name < names->sh_size)
                visit(data, bytes + names->sh_offset + each->st_name, each, bias + each->st_value);
        }
    }
}

void loaded_symbols(const struct link_map *file, loaded_visitor *visit, void *data)
{
    STATE_LET_GO;
    int descriptor = open(*file->l_name ? file->l_name : "/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return;
    struct stat facts;
    size_t size = fstat(descriptor, &facts) ? 0 : (size_t)facts.st_size;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (bytes == MAP_FAILED)
        return;
    visit_table(bytes, size, file->l_addr, visit, data);
    munmap(bytes, size);
}

/* The loader has added the bias to the entries that are addresses. */
static uintptr_t dynamic_entry(const struct link_map *file, int tag)
{
    const ElfW(Dyn) *entry = file->l_ld;
    while (entry->d_tag && entry->d_tag != tag)
        entry++;
    return entry->d_tag ? entry->d_un.d_ptr : 0;
}

void loaded_redirect(const struct link_map *file, const char *name, void *wrapper)
{
    const ElfW(Sym) *symbols = (const void *)dynamic_entry(file, DT_SYMTAB);
    const char *names = (const char *)dynamic_entry(file, DT_STRTAB);
    const ElfW(Rela) *imports = (const void *)dynamic_entry(file, DT_JMPREL);
    size_t count = dynamic_entry(file, DT_PLTRELSZ) / sizeof *imports;
    for (size_t i = 0; symbols && names && imports && i < count; i++) {
        uintptr_t slot = file->l_addr + imports[i].r_offset, page = processor_page_size();
        if (strcmp(names + symbols[ELF64_R_SYM(imports[i].r_info)].st_name, name) == 0 &&
            !mprotect((void *)(slot / page * page), page, PROT_READ | PROT_WRITE))
            *(void **)slot = wrapper;
    }
}
