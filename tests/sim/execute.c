/* The simulated MMU: runs device work on this thread, and turns a bad access into a fault. */
#include "sim.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <ucontext.h>

enum { CACHED_RANGES = 8 };

struct range {
    uintptr_t start, size;
};

struct execution {
    sigjmp_buf escape;
    CUcontext context;
    CUresult error;
    uintptr_t address;
    bool has_page, write;
    struct range allowed[2][CACHED_RANGES]; /* for reads, and for writes */
    unsigned evictions;
    sim_patch *patch;
    const void *patch_data;
};

static _Thread_local struct execution *running;
static _Thread_local struct range own_stack;
static struct sigaction earlier_handler;

static _Noreturn void trap(int error)
{
    running->error = error;
    siglongjmp(running->escape, 1);
}

/* An address that no page table could hold leaves no record in the fault queue. */
static _Noreturn void fault_at(uintptr_t address, bool write)
{
    running->address = address;
    running->has_page = address >> 49 == 0;
    running->write = write;
    trap(CUDA_ERROR_ILLEGAL_ADDRESS);
}

#ifdef __x86_64__
static bool was_write(const mcontext_t *registers)
{
    return registers->gregs[REG_ERR] & 2;
}
#else
/* qemu-user leaves the fault's syndrome out of the context, so this reads the instruction. In the
 * usual loads and stores, bit 22 marks a load; a load that extends a sign has bit 23 instead. */
static bool was_write(const mcontext_t *registers)
{
    uint32_t instruction = *(const uint32_t *)registers->pc;
    bool single_integer = (instruction & 0x3c000000) == 0x38000000;
    return !(instruction >> 22 & (single_integer ? 3 : 1));
}
#endif

static void on_segfault(int number, siginfo_t *details, void *registers)
{
    if (!running) {
        /* The host's own crash: returning repeats it under the handler that it was meant for. */
        sigaction(number, &earlier_handler, NULL);
        return;
    }
    uintptr_t address = details->si_code == SI_KERNEL ? UINTPTR_MAX : (uintptr_t)details->si_addr;
    fault_at(address, was_write(&((ucontext_t *)registers)->uc_mcontext));
}

/* Test frameworks and interpreters set handlers of their own at any time. */
void execute_claim_segfaults(void)
{
    struct sigaction own = {.sa_sigaction = on_segfault, .sa_flags = SA_SIGINFO | SA_NODEFER}, old;
    sigaction(SIGSEGV, &own, &old);
    if (old.sa_sigaction != on_segfault)
        earlier_handler = old;
}

void execute_guarded(CUcontext context, void (*body)(const struct work *), const struct work *work)
{
    static _Thread_local struct execution execution;
    execution = (struct execution){.context = context};
    running = &execution;
    if (sigsetjmp(execution.escape, 0) == 0)
        body(work);
    running = NULL;
    if (execution.error) {
        sim_lock();
        fault_raise(execution.context, execution.error,
                    execution.has_page ? &execution.address : NULL, execution.write);
        sim_unlock();
    }
}

static bool holds(struct range range, uintptr_t address)
{
    return address - range.start < range.size;
}

/* A loaded file's own data stands in for constants and __device__ variables. */
static struct range reachable_around(uintptr_t address, bool write)
{
    struct range range = {0};
    sim_lock();
    const struct region *region = region_find(address);
    if (region && region_allows(region, running->context, write))
        range = (struct range){region->start, region->extent};
    sim_unlock();
    Dl_info file;
    if (!region && dladdr((void *)address, &file))
        range = (struct range){address / PAGE * PAGE, PAGE};
    return range;
}

/* The cache may go stale when memory is unmapped under a kernel; a segfault then takes over. */
static void check_byte(uintptr_t address, bool write)
{
    struct range *cache = running->allowed[write];
    for (int i = 0; i < CACHED_RANGES; i++) {
        if (holds(cache[i], address))
            return;
    }
    struct range range = reachable_around(address, write);
    if (!range.size)
        fault_at(address, write);
    cache[running->evictions++ % CACHED_RANGES] = range;
}

static void check_access(const struct sim_thread *thread, const struct sim_access *access)
{
    uintptr_t address = access->address;
    size_t size = access->size;
    if (!running || holds(own_stack, address))
        return;
    if (running->patch)
        running->patch(thread, running->patch_data, access);
    if ((size == 2 || size == 4 || size == 8) && address % size != 0)
        trap(CUDA_ERROR_MISALIGNED_ADDRESS);
    check_byte(address, access->write);
    check_byte(address + size - 1, access->write);
}

static void find_own_stack(void)
{
    pthread_attr_t attributes;
    void *start;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &start, &own_stack.size);
    pthread_attr_destroy(&attributes);
    own_stack.start = (uintptr_t)start;
}

/* Steps through a grid or a block, x first. Returns false after the last position. */
static bool advance(unsigned position[3], const unsigned size[3])
{
    for (int axis = 0; axis < 3; axis++) {
        if (++position[axis] < size[axis])
            return true;
        position[axis] = 0;
    }
    return false;
}

/* Not instrumented, so that its variables are on the real stack, which a kernel may read. */
__attribute__((no_sanitize("address"))) void execute_kernel(const struct work *work)
{
    const struct kernel_work launch = work->kernel;
    const struct sim_kernel *code = launch.function->code;
    struct sim_thread thread = {.access = check_access, .trap = trap};
    thread.variables = launch.function->variables;
    CUmodule module = launch.function->module;
    if (launch.patch != module->shared->patch)
        trap(CUDA_ERROR_ILLEGAL_INSTRUCTION);
    running->patch = launch.patch;
    running->patch_data =
        module->data_set_after == module->shared->unpatchings ? module->patch_data : NULL;
    for (int axis = 0; axis < 3; axis++) {
        thread.grid_size[axis] = launch.grid[axis];
        thread.block_size[axis] = code->one_thread_per_block ? 1 : launch.block[axis];
    }
    if (!own_stack.size)
        find_own_stack();
    do {
        do
            code->run(&thread, launch.arguments);
        while (advance(thread.index, thread.block_size));
    } while (advance(thread.block, thread.grid_size));
}
