/* Keeps of a module's cubin what one kernel needs, since a module can hold thousands. */
#include "rewrite/builder.h"
#include "rewrite/rewrite.h"

#include <string.h>

static bool is_other_kernel(const struct cubin *cubin, unsigned section, unsigned own)
{
    unsigned symbol = cubin_function_of(cubin, section);
    return section != own && cubin->sections[section].sh_flags & SHF_EXECINSTR &&
           symbol < cubin->symbol_count && cubin->symbols[symbol].st_other & SYMBOL_IS_KERNEL;
}

/* Only a debugger reads these, and they would not describe the added code. */
static bool is_needless(const char *name)
{
    return strncmp(name, ".nv_debug_", strlen(".nv_debug_")) == 0 ||
           strcmp(name, ".debug_frame") == 0;
}

void *rewrite_extract(const void *module, size_t *size, const char *kernel)
{
    struct cubin cubin;
    unsigned own =
        cubin_open(&cubin, (void *)module, *size) ? cubin_section(&cubin, ".text.", kernel) : 0;
    if (!own)
        return NULL;
    struct builder builder;
    builder_begin(&builder, &cubin);
    for (unsigned i = 1; i < cubin.section_count; i++) {
        if (is_other_kernel(&cubin, i, own) || is_needless(cubin_section_name(&cubin, i)))
            builder.parts[i].dropped = true;
    }
    builder_drop_dependants(&builder);
    void *extract = builder_write(&builder, size);
    builder_release(&builder);
    return extract;
}
