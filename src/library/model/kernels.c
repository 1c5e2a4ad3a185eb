/* What is known of each kernel: its name, its parameters and how it has behaved. */
#include "model/kernels.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "base/state.h"
#include "model/selection.h"
#include "record/journal.h"

#include <stdlib.h>
#include <string.h>
#include <uthash.h>

enum { PARAMETER_LIMIT = 1024, PARAMETER_BYTES_LIMIT = 32768 };

struct known_kernel {
    struct kernel kernel;
    UT_hash_handle hh;
    struct record_parameter key[]; /* the parameters, then the name */
};

static struct known_kernel *known_kernels;

/* NCCL and NVSHMEM kernels wait for other ranks, and XLA's autotuner holds a stream with one. */
static bool known_to_block(const char *name)
{
    return strstr(name, "ncclDevKernel") || strstr(name, "ncclKernel") ||
           strncmp(name, "nccl", 4) == 0 || strstr(name, "ncclSym") || strstr(name, "nvshmem") ||
           strstr(name, "DelayKernel");
}

static struct known_kernel *describe(CUfunction function, const char *fallback, size_t *key_size)
{
    const char *name = NULL;
    CUresult named = DRIVER(cuFuncGetName(&name, function));
    bool is_function = named == CUDA_SUCCESS;
    if (!is_function && DRIVER(cuKernelGetName(&name, (CUkernel)function)) != CUDA_SUCCESS)
        name = fallback;

    struct record_parameter parameters[PARAMETER_LIMIT];
    uint32_t count = 0, bytes = 0;
    for (size_t offset, size; count < PARAMETER_LIMIT; count++) {
        CUresult result =
            is_function ? DRIVER(cuFuncGetParamInfo(function, count, &offset, &size))
                        : DRIVER(cuKernelGetParamInfo((CUkernel)function, count, &offset, &size));
        if (result == CUDA_ERROR_NOT_SUPPORTED)
            journal_note("Reports have no kernel arguments, and canaries are checked only in "
                         "rotation: arguments need a CUDA 12.4 driver.");
        if (result != CUDA_SUCCESS || offset + size > PARAMETER_BYTES_LIMIT)
            break;
        parameters[count] = (struct record_parameter){(uint16_t)offset, (uint16_t)size};
        bytes = (uint32_t)most(bytes, offset + size);
    }

    *key_size = count * sizeof *parameters + strlen(name) + 1;
    struct known_kernel *known = calloc_or_die(1, sizeof *known + *key_size);
    memcpy(known->key, parameters, count * sizeof *parameters);
    known->kernel.name = memcpy(known->key + count, name, strlen(name) + 1);
    known->kernel.parameters = known->key;
    known->kernel.parameter_count = count;
    known->kernel.parameter_bytes = bytes;
    known->kernel.selected = selection_decide(name);
    known->kernel.hash = record_checksum(known->key, *key_size);
    known->kernel.may_block = known->kernel.waits_for_ranks = known_to_block(name);
    return known;
}

struct kernel *kernel_describe(CUfunction function, const char *fallback)
{
    size_t key_size;
    struct known_kernel *fresh = describe(function, fallback, &key_size), *known;
    HASH_FIND(hh, known_kernels, fresh->key, key_size, known);
    if (known) {
        free(fresh);
    } else {
        known = fresh;
        HASH_ADD_KEYPTR(hh, known_kernels, known->key, key_size, known);
    }
    return kernel_hold(&known->kernel);
}

struct kernel *kernel_hold(struct kernel *kernel)
{
    if (kernel)
        kernel->holds++;
    return kernel;
}

void kernel_drop(struct kernel *kernel)
{
    if (kernel)
        kernel->holds--;
}

size_t kernels_collect(void)
{
    size_t left = 0;
    struct known_kernel *known, *next;
    HASH_ITER (hh, known_kernels, known, next) {
        if (!known->kernel.holds && known->kernel.needed_until <= state.clock) {
            HASH_DEL(known_kernels, known); /* NOLINT(clang-analyzer-unix.Malloc): uthash */
            free(known);
        } else {
            left++;
        }
    }
    return left;
}

bool kernel_keeps_overlap(const struct kernel *kernel)
{
    return kernel->leads_early && settings.mode == MODE_FAST && !kernel->suspect;
}
