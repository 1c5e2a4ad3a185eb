/* What the files that this process has loaded hold. The first two wait for the loader or the disk.
 */
#pragma once

#include <link.h>

/* PROT_READ and so on, for the loaded segment that has the address; 0 if none does. */
int loaded_protection(const void *address);

/* Calls `visit` for each entry of the file's full symbol table, unless it has been stripped. */
typedef void loaded_visitor(void *data, const char *name, const ElfW(Sym) * symbol,
                            uintptr_t address);
void loaded_symbols(const struct link_map *file, loaded_visitor *visit, void *data);

/* The file's calls of the function, through its table of imports, go to `wrapper` from now on. */
void loaded_redirect(const struct link_map *file, const char *name, void *wrapper);
