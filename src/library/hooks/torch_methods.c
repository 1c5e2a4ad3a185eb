/* Finds the virtual methods of PyTorch's CUDA allocator.
 *
 * Their order changes from release to release, and they are not exported. PyTorch's wheels keep
 * their symbol table, though, and a mangled name proves a method's parameters too. */
#include "hooks/torch_methods.h"

#include "base/platform.h"
#include "driver/driver.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define CLASS "3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocator"
#define METHOD(rest) "_ZN" CLASS rest

static const struct {
    enum torch_method method;
    const char *name;
} known[] = {
    {TORCH_ALLOCATE, METHOD("8allocateEm")},
    {TORCH_RAW_DELETER, "_ZNK" CLASS "11raw_deleterEv"},
    {TORCH_RAW_ALLOC, METHOD("9raw_allocEm")},
    {TORCH_RAW_ALLOC_WITH_STREAM, METHOD("21raw_alloc_with_streamEmP11CUstream_st")},
    {TORCH_RAW_DELETE, METHOD("10raw_deleteEPv")},
    {TORCH_GET_BASE_ALLOCATION, METHOD("17getBaseAllocationEPvPm")},
    {TORCH_RECORD_STREAM, METHOD("12recordStreamERKNS_7DataPtrENS0_10CUDAStreamE")},
    {TORCH_SHARE_IPC_HANDLE, METHOD("14shareIpcHandleEPv")},
    {TORCH_EMPTY_CACHE, METHOD("10emptyCacheESt4pairIyyE")},
    {TORCH_EMPTY_CACHE, METHOD("10emptyCacheEv")},
    {TORCH_BEGIN_POOL, METHOD("19beginAllocateToPoolEaSt4pairIyyESt8functionIFbP11CUstream_stEE")},
    {TORCH_END_POOL, METHOD("17endAllocateToPoolEaSt4pairIyyE")},
    {TORCH_SET_CHECKPOINT,
     METHOD("22setCheckpointPoolStateEaSt10shared_ptrINS1_14AllocatorStateEE")},
    {TORCH_ALLOCATE_WITH_ADDRESS, METHOD("19allocateWithAddressEmPv")},
    {TORCH_GET_MEMORY_FRACTION, METHOD("17getMemoryFractionEa")},
    {TORCH_ANNOTATE_MEMORY,
     METHOD("14annotateMemoryEPKvRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE")},
};

struct symbols {
    const ElfW(Sym) * list;
    size_t count;
    const char *names;
    size_t names_size;
    uintptr_t bias;
};

static bool within(size_t file_size, uint64_t offset, uint64_t size)
{
    return offset <= file_size && size <= file_size - offset;
}

/* Leaves `symbols` empty if the file has none. The loader has read its header, but not these. */
static void find_table(struct symbols *symbols, const char *file, size_t size)
{
    const ElfW(Ehdr) *header = (const void *)file;
    if (size < sizeof *header ||
        !within(size, header->e_shoff, header->e_shnum * sizeof(ElfW(Shdr))))
        return;
    const ElfW(Shdr) *sections = (const void *)(file + header->e_shoff);
    for (const ElfW(Shdr) *table = sections; table < sections + header->e_shnum; table++) {
        if (table->sh_type != SHT_SYMTAB || table->sh_link >= header->e_shnum)
            continue;
        const ElfW(Shdr) *names = &sections[table->sh_link];
        if (within(size, table->sh_offset, table->sh_size) &&
            within(size, names->sh_offset, names->sh_size)) {
            symbols->list = (const void *)(file + table->sh_offset);
            symbols->count = table->sh_size / sizeof(ElfW(Sym));
            symbols->names = file + names->sh_offset;
            symbols->names_size = names->sh_size;
        }
    }
}

static const ElfW(Sym) * look_up(const struct symbols *symbols, const char *name)
{
    size_t length = strlen(name) + 1;
    for (size_t i = 0; i < symbols->count; i++) {
        const ElfW(Sym) *symbol = &symbols->list[i];
        if (within(symbols->names_size, symbol->st_name, length) &&
            memcmp(symbols->names + symbol->st_name, name, length) == 0)
            return symbol;
    }
    return NULL;
}

/* The first slots are the destructor's, so 0 is free to mean none. */
static bool find_slots(struct torch_parts *parts, const struct symbols *symbols)
{
    void **methods = *parts->object;
    const ElfW(Sym) *table = look_up(symbols, "_ZTVN" CLASS "E");
    if (!table || symbols->bias + table->st_value != (uintptr_t)(methods - TORCH_TABLE_HEAD))
        return false;
    parts->slot_count = table->st_size / sizeof(void *) - TORCH_TABLE_HEAD;
    for (size_t i = 0; i < LENGTH(known); i++) {
        const ElfW(Sym) *symbol = look_up(symbols, known[i].name);
        for (size_t slot = 0; symbol && slot < parts->slot_count; slot++) {
            if ((uintptr_t)methods[slot] == symbols->bias + symbol->st_value)
                parts->slots[known[i].method] = slot;
        }
    }
    bool complete = true;
    for (int method = 0; method < TORCH_NEEDED; method++)
        complete &= parts->slots[method] != 0;
    return complete;
}

static bool read_library(struct torch_parts *parts, const struct link_map *library)
{
    struct stat facts;
    int descriptor = open(library->l_name, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    size_t size = fstat(descriptor, &facts) ? 0 : (size_t)facts.st_size;
    void *file = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (file == MAP_FAILED)
        return false;
    struct symbols symbols = {.bias = library->l_addr};
    find_table(&symbols, file, size);
    bool found = find_slots(parts, &symbols);
    munmap(file, size);
    return found;
}

bool torch_methods_find(struct torch_parts *parts)
{
    struct link_map *map;
    void *library = dlopen("libc10_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map)) {
        dlerror();
        return false;
    }
    /* A program that uses the variable has its own copy of it. */
    const char *variable = "_ZN3c104cuda20CUDACachingAllocator9allocatorE";
    void ****allocator = driver_dlsym(RTLD_DEFAULT, variable);
    if (!allocator)
        allocator = driver_dlsym(library, variable);
    *parts = (struct torch_parts){
        .object = allocator ? *allocator : NULL,
        .current_stream = driver_dlsym(library, "_ZN3c104cuda20getCurrentCUDAStreamEa"),
        .stream_handle = driver_dlsym(library, "_ZNK3c104cuda10CUDAStream6streamEv"),
    };
    dlerror();
    return parts->object && parts->current_stream && parts->stream_handle &&
           read_library(parts, map);
}
