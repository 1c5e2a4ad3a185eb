/* Follows a pointer of the program's that may be wild. */
#include "base/untrusted.h"

#include "base/platform.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define SMALLEST_PAGE (4 * KIB)

static bool transfer(void *ours, uintptr_t address, size_t size, bool writing)
{
    if (address < SMALLEST_PAGE)
        return false;
    int saved = errno;
    struct iovec local = {ours, size}, remote = {(void *)address, size};
    ssize_t moved =
        (writing ? process_vm_writev : process_vm_readv)(getpid(), &local, 1, &remote, 1, 0);
    bool forbidden = moved < 0 && errno != EFAULT;
    errno = saved;
    if (forbidden)
        memcpy(writing ? remote.iov_base : ours, writing ? ours : remote.iov_base, size);
    return forbidden || moved == (ssize_t)size;
}

bool untrusted_read(void *copy, uintptr_t address, size_t size)
{
    return transfer(copy, address, size, false);
}

bool untrusted_write(uintptr_t address, const void *value, size_t size)
{
    return transfer((void *)value, address, size, true);
}

/* The string may end just before a page that is not mapped, so each page is tried by one byte. */
bool untrusted_read_text(char *copy, uintptr_t address, size_t size)
{
    for (size_t i = 0; i + 1 < size; i++) {
        bool new_page = i == 0 || (address + i) % SMALLEST_PAGE == 0;
        if (new_page && !untrusted_read(copy + i, address + i, 1))
            return false;
        copy[i] = *(const char *)(address + i);
        if (!copy[i])
            return true;
    }
    copy[size - 1] = '\0';
    return true;
}
