/* How the patches of --checks=races name a launch, a block and a thread. */
#pragma once

#ifdef __CUDACC__
SPECIAL_REGISTER(laneid)

static __device__ __forceinline__ uint32_t launch_number()
{
    uint64_t number;
    asm("mov.u64 %0, %%gridid;" : "=l"(number));
    return (uint32_t)number;
}
#endif

static __device__ __forceinline__ uint32_t scramble(uint32_t bits)
{
    bits = (bits ^ bits >> 16) * 0x85ebca6b;
    return (bits ^ bits >> 13) * 0xc2b2ae35;
}

static __device__ __forceinline__ uint32_t block_number()
{
    return (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
}

/* The low part of a trail, or 0 if the instruction cannot be put in one. */
static __device__ __forceinline__ uint32_t trail_from(const access_kernel *kernel, uint64_t pc)
{
    uint64_t instruction = (pc - load(kernel->pc)) / ACCESS_INSTRUCTION_BYTES + 1;
    bool fits = is_own_code(kernel, pc) && instruction < 1 << TRAIL_THREAD_AT;
    return fits ? (uint32_t)instruction | thread_number() << TRAIL_THREAD_AT : 0;
}

static __device__ __forceinline__ uint32_t launch_hash(const access_kernel *kernel)
{
    return scramble(launch_number() + (uint32_t)load(kernel->pc));
}

/* Nearly always true once for an instruction and a launch. Every thread can meet the same race. */
static __device__ __forceinline__ bool is_first_in_launch(const access_kernel *kernel, uint64_t pc,
                                                          access_reason reason)
{
    uint64_t key = key_of(pc, 0, reason) ^ (uint64_t)launch_number() << 32;
    volatile uint64_t &seen = table_of(kernel)->reported[place_of(key) % ACCESS_SITES];
    bool is_first = seen != key;
    if (is_first)
        seen = key;
    return is_first;
}
