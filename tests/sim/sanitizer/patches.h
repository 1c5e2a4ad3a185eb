/* The patches of kernels/access.cu, compiled for the host. */
#pragma once

#include "../kernel.h"
#include "access.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The GPU thread that this thread's next calls speak for. */
void patches_set_thread(const struct sim_thread *thread, uint32_t dynamic_shared_bytes);

/* What the patches read from the hardware besides. */
extern struct patches_registers {
    uint32_t total_shared_bytes, stack_pointer;
    uint32_t lanes_alike;       /* those of the warp that have the same address */
    const uint32_t *shared;     /* the whole window */
    void (*during_pause)(void); /* what other threads do meanwhile; may be NULL */
} patches_block;

/* As a block does when it starts. The thread has to be its first. */
void patches_take_shadow(uint64_t user);

int gpuguard_global(uint64_t user, uint64_t pc, uint64_t address, uint32_t size, uint32_t flags,
                    const void *data);
int gpuguard_checked_global(uint64_t user, uint64_t pc, uint64_t address, uint32_t size,
                            uint32_t flags, const void *data);
int gpuguard_shared(uint64_t user, uint64_t pc, uint64_t address, uint32_t size, uint32_t flags,
                    const void *data);
int gpuguard_local(uint64_t user, uint64_t pc, uint64_t address, uint32_t size, uint32_t flags,
                   const void *data);
int gpuguard_async_source(uint64_t user, uint64_t pc, uint64_t source, uint32_t target,
                          uint32_t size);
int gpuguard_async_copy(uint64_t user, uint64_t pc, uint64_t source, uint32_t target,
                        uint32_t size);
int gpuguard_bulk_read(uint64_t user, uint64_t pc, uint64_t source, uint32_t target,
                       uint32_t barrier, uint32_t data, uint32_t is_multicast);
int gpuguard_bulk_write(uint64_t user, uint64_t pc, uint64_t target, uint32_t source,
                        uint32_t blocks);
int gpuguard_race_global(uint64_t user, uint64_t pc, uint64_t address, uint32_t size,
                         uint32_t flags, const void *data);
int gpuguard_race_shared(uint64_t user, uint64_t pc, uint64_t address, uint32_t size,
                         uint32_t flags, const void *data);
int gpuguard_race_async_copy(uint64_t user, uint64_t pc, uint64_t source, uint32_t target,
                             uint32_t size);
int gpuguard_warp_barrier(uint64_t user, uint64_t pc, uint32_t mask);
int gpuguard_block_barrier(uint64_t user, uint64_t pc, uint32_t number, uint32_t threads,
                           uint32_t flags);
int gpuguard_malloc(uint64_t user, uint64_t pc, uint64_t address, uint64_t size);
int gpuguard_free(uint64_t user, uint64_t pc, uint64_t address);

#ifdef __cplusplus
}
#endif
