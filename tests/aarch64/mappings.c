/* Makes qemu-user's memory calls act as an aarch64 kernel's do. It is linked into the simulated
 * driver, and so stands in for the C library's calls in the whole process.
 *
 * - With 64 KiB pages, qemu still accepts any multiple of 4 KiB as an address.
 * - qemu 7 spends time and memory on each page of a reservation, and gpuguard reserves 32 TiB.
 * - qemu refuses the mremap that maps shared memory a second time. */
#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

/* Neither qemu nor the host maps anything between these, so a large reservation only takes its
 * addresses from there. */
#define UNUSED_START (UINT64_C(1) << 44)
#define UNUSED_END (UINT64_C(5) << 44)
#define LARGE (UINT64_C(1) << 30)

static _Atomic uint64_t next_unused = UNUSED_START;

/* The first shared page of the process, which is the one that gpuguard maps again. */
static void *shared_page;
static int shared_file;

static bool is_misaligned(const void *address)
{
    bool misaligned = (uintptr_t)address % (uintptr_t)getpagesize() != 0;
    if (misaligned)
        errno = EINVAL;
    return misaligned;
}

static void *map(void *address, size_t size, int protection, int flags, int file, off_t offset)
{
    return (void *)syscall(SYS_mmap, address, size, protection, flags, file, offset);
}

static void *take_unused(size_t size)
{
    uint64_t start = atomic_fetch_add(&next_unused, (size / LARGE + 1) * LARGE);
    if (start + size <= UNUSED_END)
        return (void *)start;
    errno = ENOMEM;
    return MAP_FAILED;
}

static void *map_shared_page(size_t size, int protection)
{
    shared_file = memfd_create("shared page", MFD_CLOEXEC);
    if (ftruncate(shared_file, (off_t)size) != 0)
        return MAP_FAILED;
    return shared_page = map(NULL, size, protection, MAP_SHARED, shared_file, 0);
}

EXPORT void *mmap(void *address, size_t size, int protection, int flags, int file, off_t offset)
{
    if ((flags & MAP_FIXED && is_misaligned(address)) || is_misaligned((void *)offset))
        return MAP_FAILED;
    if (!address && protection == PROT_NONE && size >= LARGE)
        return take_unused(size);
    if (!shared_page && flags == (MAP_SHARED | MAP_ANONYMOUS) && size == (size_t)getpagesize())
        return map_shared_page(size, protection);
    return map(address, size, protection, flags, file, offset);
}

EXPORT int munmap(void *address, size_t size)
{
    if (is_misaligned(address))
        return -1;
    bool unused = (uintptr_t)address >= UNUSED_START && (uintptr_t)address < UNUSED_END;
    return unused && size >= LARGE ? 0 : (int)syscall(SYS_munmap, address, size);
}

EXPORT void *mremap(void *address, size_t size, size_t new_size, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *target = flags & MREMAP_FIXED ? va_arg(rest, void *) : NULL;
    va_end(rest);
    if (is_misaligned(address) || is_misaligned(target))
        return MAP_FAILED;
    if (size == 0 && address == shared_page && target)
        return map(target, new_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, shared_file,
                   0);
    return (void *)syscall(SYS_mremap, address, size, new_size, flags, target);
}

EXPORT int mprotect(void *address, size_t size, int protection)
{
    return is_misaligned(address) ? -1 : (int)syscall(SYS_mprotect, address, size, protection);
}

EXPORT int madvise(void *address, size_t size, int advice)
{
    return is_misaligned(address) ? -1 : (int)syscall(SYS_madvise, address, size, advice);
}
