// gpuguard's own device code, compiled for the host. It runs with one thread to a block.
#include "kernel.h"

#include "cli/selftest.h"
#include "hold.h"

#include <sched.h>
#include <string.h>

struct triple {
    unsigned x;
};

static thread_local const sim_thread *thread;

// A module has its own copy of the __device__ variables. The canary kernel reaches its variables
// only through atomics, so those move the address from this library's data to the module's copy.
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

static unsigned *in_module(unsigned *variable)
{
    return (unsigned *)(thread->variables + ((char *)variable - __bss_start));
}

static unsigned atomicAdd(unsigned *variable, unsigned amount)
{
    return __atomic_fetch_add(in_module(variable), amount, __ATOMIC_SEQ_CST);
}

// A lock's holder needs a processor, which on a GPU it has.
static unsigned atomicExch(unsigned *variable, unsigned value)
{
    unsigned old = __atomic_exchange_n(in_module(variable), value, __ATOMIC_SEQ_CST);
    if (value == 1 && old == 1)
        sched_yield();
    return old;
}

static unsigned atomicInc(unsigned *variable, unsigned limit)
{
    unsigned *own = in_module(variable), old = __atomic_load_n(own, __ATOMIC_SEQ_CST);
    while (!__atomic_compare_exchange_n(own, &old, old >= limit ? 0 : old + 1, false,
                                        __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
    }
    return old;
}

#define __device__
#define __global__
#define __syncthreads()
#define __syncthreads_or(value) (value)
#define __threadfence() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define __threadfence_system __threadfence
#define threadIdx (triple{0})
#define blockDim (triple{1})
#define blockIdx (triple{thread->block[0]})
#define gridDim (triple{thread->grid_size[0]})

#include "canary.cu"

static void run_canary(const sim_thread *position, const unsigned char *arguments)
{
    thread = position;
    gpuguard_canary(*(const canary_launch *)arguments);
}

// A chunk is copied whole while the host may be changing it, and then copied again.
#define __grid_constant__
#undef __global__
#define __global__ __attribute__((no_sanitize("thread")))
#include "table_copy.cu"

static void run_table_copy(const sim_thread *position, const unsigned char *arguments)
{
    thread = position;
    gpuguard_table_copy(*(const table_copy_launch *)arguments);
}

#define __shared__
#define atomicAdd_system __sync_fetch_and_add
#include "turn.cu"

template <void (*kernel)(turn_launch)>
static void run_turn(const sim_thread *position, const unsigned char *bytes)
{
    thread = position;
    kernel(*(const turn_launch *)bytes);
}

// No kernel overlaps another here. The next one is early until it calls
// cudaGridDependencySynchronize, or ends.
static uint32_t *early_flag;
static void run_hold(const sim_thread *, const unsigned char *bytes)
{
    early_flag = &((const hold_launch *)bytes)->early->is_early;
    *early_flag = 1;
}

#undef __shared__
#define __shared__ static thread_local
#define __launch_bounds__(...)
#define __popc __builtin_popcount
#define atomicAdd __sync_fetch_and_add
#define atomicOr __sync_fetch_and_or
#define atomicMax(to, value) (*(to) = *(to) > (value) ? *(to) : (value))
#define atomicInc(to, limit) ((*(to) = (*(to) + 1) % ((limit) + 1)) ? 0 : (limit))
#undef __device__
#define __device__ __global__
#include "scan.cu"

static void run_scan(const sim_thread *position, const unsigned char *bytes)
{
    thread = position;
    gpuguard_scan(*(const scan_launch *)bytes);
}

// What the PTX of `gpuguard doctor` does: a 4-byte store at a buffer plus an offset.
static void run_self_test(const sim_thread *position, const unsigned char *bytes)
{
    const uint64_t *arguments = (const uint64_t *)bytes;
    const sim_access store = {arguments[0] + arguments[1], 4, true, (uintptr_t)run_self_test};
    position->access(position, &store);
    *(uint32_t *)store.address = 1;
}

// There is no local memory, and 0 tells the patches so.
static void run_stack_top(const sim_thread *, const unsigned char *bytes)
{
    **(uint32_t *const *)bytes = 0;
}

extern "C" __attribute__((visibility("default"))) void sim_await_kernel_ahead(void)
{
    if (early_flag)
        *early_flag = 0;
}

extern "C" const sim_kernel *builtin_find(const char *name)
{
    const size_t size = sizeof(canary_launch), variables = _end - __bss_start;
    const size_t own_copy = sizeof(table_copy_launch), turn = sizeof(turn_launch);
    static const sim_kernel kernels[] = {
        {"", CANARY_KERNEL_NAME, run_canary, 1, {{0, size}}, variables, true, nullptr, nullptr},
        {"", SELFTEST_KERNEL, run_self_test, 2, {{0, 8}, {8, 8}}, 0, true, nullptr, nullptr},
        {"", TABLE_COPY_KERNEL_NAME, run_table_copy, 1, {{0, own_copy}}, 0, true, nullptr, nullptr},
        {"",
         "gpuguard_turn_begin",
         run_turn<gpuguard_turn_begin>,
         1,
         {{0, turn}},
         0,
         true,
         nullptr,
         nullptr},
        {"",
         "gpuguard_turn_end",
         run_turn<gpuguard_turn_end>,
         1,
         {{0, turn}},
         0,
         true,
         nullptr,
         nullptr},
        {"", SCAN_KERNEL_NAME, run_scan, 1, {{0, sizeof(scan_launch)}}, 0, true, nullptr, nullptr},
        {"", "gpuguard_hold", run_hold, 1, {{0, sizeof(hold_launch)}}, 0, true, nullptr, nullptr},
        {"", "gpuguard_stack_top", run_stack_top, 1, {{0, 8}}, 0, true, nullptr, nullptr},
    };
    for (const sim_kernel &kernel : kernels) {
        if (strcmp(name, kernel.name) == 0)
            return &kernel;
    }
    return nullptr;
}
