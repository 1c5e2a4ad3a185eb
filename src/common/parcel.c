/* Bytes in a file that has no name, to hand to another process. */
#include "common/parcel.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

int parcel_make(const void *bytes, size_t size)
{
    int file = memfd_create("gpuguard", MFD_CLOEXEC);
    for (size_t done = 0; file >= 0 && done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(file, (const char *)bytes + done, size - done));
        if (written <= 0) {
            close(file);
            return -1;
        }
        done += (size_t)written;
    }
    return file;
}

void *parcel_open(int file, size_t limit, size_t *size)
{
    struct stat status;
    if (file < 0)
        return NULL;
    bool fits =
        fstat(file, &status) == 0 && S_ISREG(status.st_mode) && (size_t)status.st_size <= limit;
    *size = fits ? (size_t)status.st_size : 0;
    char *bytes = fits ? calloc(*size + 1, 1) : NULL;
    if (bytes && TEMP_FAILURE_RETRY(pread(file, bytes, *size, 0)) != (ssize_t)*size) {
        free(bytes);
        bytes = NULL;
    }
    close(file);
    return bytes;
}
