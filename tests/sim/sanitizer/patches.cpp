// The patches of kernels/access.cu, compiled for the host.
#include "patches.h"

struct triple {
    unsigned x, y, z;
};

struct ulonglong2 {
    unsigned long long x, y;
};

static thread_local const sim_thread *thread;
static thread_local uint32_t dynamic_shared, random_state;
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
#define atomicOr_block atomicOr
#define atomicCAS_block atomicCAS
#define block_load(from) (*(const uint64_t *)(from))
#define block_fence __threadfence_system
#define __activemask() 0
#define __match_any_sync(mask, value) patches_block.lanes_alike
#define threadIdx (triple{thread->index[0], thread->index[1], thread->index[2]})
#define blockIdx (triple{thread->block[0], thread->block[1], thread->block[2]})
#define blockDim (triple{thread->block_size[0], thread->block_size[1], thread->block_size[2]})
#define gridDim (triple{thread->grid_size[0], thread->grid_size[1], thread->grid_size[2]})
#define __threadfence __threadfence_system
#define pause_cycles(cycles) (patches_block.during_pause ? patches_block.during_pause() : (void)0)
#define laneid() (thread_number() % 32)
#define launch_number() 1
#define random_bits() (random_state = random_state * 1664525 + 1013904223)
#define shared_word(address) (patches_block.shared[(address) / 4])
#define dynamic_smem_size() dynamic_shared
#define total_smem_size() patches_block.total_shared_bytes
#define own_stack_pointer() patches_block.stack_pointer

static uint64_t atomicMax_block(unsigned long long *place, uint64_t value)
{
    uint64_t old = *place;
    *place = value > old ? value : old;
    return old;
}

#include "access.cu"

void patches_take_shadow(uint64_t user)
{
    const access_kernel *kernel = (const access_kernel *)(user ^ ACCESS_SEAL);
    take_shadow(kernel);
    __builtin_memset(shadow_of(kernel), 0, shadow_bytes(kernel));
}
