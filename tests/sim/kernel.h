/* How a host function becomes a kernel of the simulated driver. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SIM_KERNEL_MAGIC "simulated kernel "
#define SIM_DEVICE_NAME "Simulated GPU"

enum { SIM_ARGUMENTS = 32, SIM_TEXT_SIZE = 1024 };

struct sim_access {
    uintptr_t address;
    size_t size;
    bool write;
    uintptr_t pc; /* tells instructions apart */
};

/* One GPU thread. The threads of a launch run one after another, so they cannot meet at a barrier.
 */
struct sim_thread {
    unsigned index[3], block[3], block_size[3], grid_size[3];
    /* Applies the GPU's rules to an access, and does not return if they forbid it. Without this
     * call only memory that the CPU cannot reach either will fault. */
    void (*access)(const struct sim_thread *thread, const struct sim_access *access);
    /* Ends the launch and the context with this CUresult. */
    void (*trap)(int error);
    /* Zeroed memory that belongs to the loaded module; `variables_size` bytes. */
    char *variables;
};

/* A pointer to one of these is an image for cuModuleLoadData and cuLibraryLoadData. So is a copy of
 * its `text` alone, in any process. Any other image stands for gpuguard's own device code. */
struct sim_kernel {
    /* SIM_KERNEL_MAGIC, the name, a space, and a library that has the kernel too */
    char text[SIM_TEXT_SIZE];
    const char *name;
    void (*run)(const struct sim_thread *thread, const unsigned char *arguments);
    unsigned argument_count;
    struct {
        size_t offset, size;
    } arguments[SIM_ARGUMENTS];
    size_t variables_size;
    bool one_thread_per_block;
    void *handle; /* these two are for the runtime's use */
    struct sim_kernel *next;
};
