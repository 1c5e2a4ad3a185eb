// The patches of kernels/access.cu, compiled for the host.
#include "patches.h"

struct triple {
    unsigned x, y, z;
};

struct ulonglong2 {
    unsigned long long x, y;
};

static thread_local const sim_thread *thread;
static thread_local uint32_t dynamic_shared;
patches_registers patches_block;

void patches_set_thread(const sim_thread *position, uint32_t dynamic_shared_bytes)
{
    thread = position;
    dynamic_shared = dynamic_shared_bytes;
}

#define __device__
#define __forceinline__ inline
#define __noinline__
#define __ldg(pointer) (*(pointer))
#define __clz __builtin_clz
#define __threadfence_system() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define atomicAdd __sync_fetch_and_add
#define atomicOr __sync_fetch_and_or
#define atomicCAS __sync_val_compare_and_swap
#define threadIdx (triple{thread->index[0], thread->index[1], thread->index[2]})
#define blockIdx (triple{thread->block[0], thread->block[1], thread->block[2]})
#define dynamic_smem_size() dynamic_shared
#define total_smem_size() patches_block.total_shared_bytes
#define own_stack_pointer() patches_block.stack_pointer

#include "access.cu"
