/* A stand-in for libsanitizer-public.so. It patches global accesses only, and has no events. */
#include "../sim.h"
#include "patches.h"

#include <elf.h>
#include <stdatomic.h>

#pragma GCC visibility push(default)
#include <sanitizer_callbacks.h>
#include <sanitizer_patching.h>
#pragma GCC visibility pop

enum { READ_FLAG = 1, WRITE_FLAG = 2, LARGEST_ACCESS = 16 };

static atomic_bool subscribed, has_patches;
static __typeof__(gpuguard_global) *_Atomic global_patch;

/* A GPU moves a struct in aligned pieces, where the host compiler shows one access. */
static void before_access(const struct sim_thread *thread, const void *data,
                          const struct sim_access *access)
{
    patches_set_thread(thread, 0);
    bool scalar = access->size == 2 || access->size == 4 || access->size == 8;
    for (uintptr_t at = access->address, end = at + access->size, size; at < end; at += size) {
        for (size = scalar ? access->size : LARGEST_ACCESS;
             !scalar && (at % size || at + size > end);)
            size /= 2;
        global_patch((uintptr_t)data, access->pc, at, (uint32_t)size,
                     access->write ? WRITE_FLAG : READ_FLAG, NULL);
    }
}

SanitizerResult sanitizerSubscribe(Sanitizer_SubscriberHandle *subscriber,
                                   IGNORE Sanitizer_CallbackFunc callback, IGNORE void *userdata)
{
    *subscriber = NULL;
    return atomic_exchange(&subscribed, true) ? SANITIZER_ERROR_MAX_LIMIT_REACHED
                                              : SANITIZER_SUCCESS;
}

SanitizerResult sanitizerEnableCallback(IGNORE uint32_t enable,
                                        IGNORE Sanitizer_SubscriberHandle subscriber,
                                        IGNORE Sanitizer_CallbackDomain domain,
                                        IGNORE Sanitizer_CallbackId cbid)
{
    return subscribed ? SANITIZER_SUCCESS : SANITIZER_ERROR_NOT_INITIALIZED;
}

SanitizerResult sanitizerGetResultString(IGNORE SanitizerResult result, const char **str)
{
    *str = "refused by the simulated Sanitizer API";
    return SANITIZER_SUCCESS;
}

/* The library is as old as the driver that is played. */
static int version(void)
{
    const char *played = getenv("SIMCUDA_VERSION");
    return played ? (int)strtol(played, NULL, 10) : CUDA_VERSION;
}

/* CUDA 13's code comes as a fatbin, and CUDA 12's as a cubin of ELF ABI version 7. */
SanitizerResult sanitizerAddPatches(const void *image, CUcontext ctx)
{
    if (ctx && ctx->primary)
        return SANITIZER_ERROR_INVALID_PARAMETER;
    if (version() < 13000 &&
        (memcmp(image, ELFMAG, SELFMAG) != 0 || ((const char *)image)[EI_ABIVERSION] != 7))
        return SANITIZER_ERROR_INVALID_PARAMETER;
    has_patches = true;
    return SANITIZER_SUCCESS;
}

SanitizerResult sanitizerPatchInstructions(const Sanitizer_InstructionId instructionId,
                                           CUmodule module, const char *deviceCallbackName)
{
    if (!has_patches ||
        (version() < 12090 && instructionId >= SANITIZER_INSTRUCTION_BULK_COPY_SHARED_TO_GLOBAL))
        return SANITIZER_ERROR_INVALID_PARAMETER;
    if (instructionId == SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS) {
        module->chosen_patch = before_access;
        global_patch = strstr(deviceCallbackName, "race")      ? gpuguard_race_global
                       : strstr(deviceCallbackName, "checked") ? gpuguard_checked_global
                                                               : gpuguard_global;
    }
    return SANITIZER_SUCCESS;
}

SanitizerResult sanitizerPatchModule(CUmodule module)
{
    module->patch = module->chosen_patch;
    return SANITIZER_SUCCESS;
}

/* Forgets everything, so that a caller who relies on anything surviving is found out. */
SanitizerResult sanitizerUnpatchModule(CUmodule module)
{
    simcuda_invalidate_captures();
    module->patch = module->chosen_patch = NULL;
    module->unpatchings++;
    return SANITIZER_SUCCESS;
}

SanitizerResult sanitizerSetCallbackData(CUfunction kernel, const void *userdata)
{
    if (kernel->is_kernel_handle)
        return SANITIZER_ERROR_INVALID_PARAMETER;
    kernel->module->patch_data = userdata;
    kernel->module->data_set_after = kernel->module->shared->unpatchings;
    return SANITIZER_SUCCESS;
}

/* Host code has no cubin that an offset could be looked up in. */
SanitizerResult sanitizerGetFunctionPcAndSize(IGNORE CUmodule module,
                                              IGNORE const char *functionName, uint64_t *pc,
                                              uint64_t *size)
{
    *pc = *size = 0;
    return SANITIZER_SUCCESS;
}
