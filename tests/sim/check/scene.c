/* The kernels and objects that rules are made of. Only this file knows which driver it is on: a GPU
 * gets each kernel as PTX, and the simulated driver as a host function. */
#include "rules.h"

#include "../kernel.h"

#include <pthread.h>
#include <string.h>

enum { LONG_ENOUGH_MS = 150, PATIENCE_MS = 20000 };

struct board *board;
CUcontext context;
static CUfunction count_kernel, hold_kernel;

static const char PTX[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                          ".visible .entry count(.param .u64 word) {\n"
                          "  .reg .u64 %address;\n"
                          "  ld.param.u64 %address, [word];\n"
                          "  red.global.add.u32 [%address], 1;\n"
                          "  ret;\n}\n"
                          ".visible .entry hold(.param .u64 board) {\n"
                          "  .reg .u64 %board;\n  .reg .u32 %gate;\n  .reg .pred %shut;\n"
                          "  ld.param.u64 %board, [board];\n"
                          "  red.global.add.u32 [%board], 1;\n"
                          "  membar.sys;\n"
                          "again:\n"
                          "  ld.volatile.global.u32 %gate, [%board+4];\n"
                          "  setp.eq.u32 %shut, %gate, 0;\n"
                          "  @%shut bra again;\n"
                          "  ret;\n}\n";

static void count_on_host(const struct sim_thread *thread, const unsigned char *arguments)
{
    _Atomic uint32_t *word = *(_Atomic uint32_t *const *)arguments;
    thread->access(thread, &(struct sim_access){(uintptr_t)word, sizeof *word, true, 0});
    ++*word;
}

static void hold_on_host(const struct sim_thread *thread, const unsigned char *arguments)
{
    (void)thread;
    struct board *own = *(struct board *const *)arguments;
    own->held++;
    while (!own->gate)
        usleep(100);
}

static CUfunction load(const struct sim_kernel *code)
{
    char device[256];
    CUmodule module;
    CUfunction function;
    OK(cuDeviceGetName(device, sizeof device, 0));
    OK(cuModuleLoadData(&module, strcmp(device, SIM_DEVICE_NAME) == 0 ? (const void *)code : PTX));
    OK(cuModuleGetFunction(&function, module, code->name));
    return function;
}

#define ON_HOST(kernel)                                                                            \
    {                                                                                              \
        .text = SIM_KERNEL_MAGIC, .name = #kernel, .run = kernel##_on_host, .argument_count = 1,   \
        .arguments = {{0, sizeof(void *)}},                                                        \
    }

void scene_enter(CUcontext chosen)
{
    static const struct sim_kernel count_code = ON_HOST(count), hold_code = ON_HOST(hold);
    context = chosen;
    OK(cuCtxSetCurrent(context));
    count_kernel = load(&count_code);
    hold_kernel = load(&hold_code);
    OK(cuMemAllocHost((void **)&board, sizeof *board));
    memset(board, 0, sizeof *board);
}

CUstream new_stream(unsigned flags)
{
    CUstream stream;
    OK(cuStreamCreate(&stream, flags));
    return stream;
}

CUresult launch_count(CUdeviceptr address, CUstream stream)
{
    return cuLaunchKernel(count_kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&address}, NULL);
}

CUDA_KERNEL_NODE_PARAMS count_node(CUdeviceptr address)
{
    static CUdeviceptr argument;
    static void *arguments[] = {&argument};
    argument = address;
    return (CUDA_KERNEL_NODE_PARAMS){count_kernel, 1, 1, 1, 1, 1, 1, .kernelParams = arguments};
}

CUresult launch_hold(CUstream stream)
{
    return cuLaunchKernel(hold_kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&board}, NULL);
}

void hold(CUstream stream)
{
    uint32_t before = board->held;
    OK(launch_hold(stream));
    assert_true(reaches(&board->held, before + 1));
}

void open_gate(void)
{
    board->gate = 1;
}

static void *open_gate_later(void *unused)
{
    usleep(LONG_ENOUGH_MS * 1000);
    open_gate();
    return unused;
}

void open_gate_soon(void)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, open_gate_later, NULL), 0);
    pthread_detach(thread);
}

static bool reaches_within(const _Atomic uint32_t *counter, uint32_t value, int milliseconds)
{
    for (int i = 0; i < milliseconds && *counter < value; i++)
        usleep(1000);
    return *counter >= value;
}

bool reaches(const _Atomic uint32_t *counter, uint32_t value)
{
    return reaches_within(counter, value, PATIENCE_MS);
}

bool stays_below(const _Atomic uint32_t *counter, uint32_t value)
{
    return !reaches_within(counter, value, LONG_ENOUGH_MS);
}

static void count_destruction(void *counter)
{
    ++*(_Atomic uint32_t *)counter;
}

const _Atomic uint32_t *attach_object(CUgraph graph)
{
    static _Atomic uint32_t destroyed;
    CUuserObject object;
    OK(cuUserObjectCreate(&object, (void *)&destroyed, count_destruction, 1,
                          CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    OK(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
    return &destroyed;
}

const CUmemAllocationProp ON_DEVICE_0 = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                         .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};

CUdeviceptr reserve(size_t size)
{
    CUdeviceptr address;
    OK(cuMemAddressReserve(&address, size, 0, 0, 0));
    return address;
}

CUresult allow(CUdeviceptr address, size_t size, CUmemAccess_flags access)
{
    return cuMemSetAccess(address, size, &(CUmemAccessDesc){ON_DEVICE_0.location, access}, 1);
}

/* The granule behind it is reserved too, and stays unmapped. */
CUdeviceptr new_mapping(CUmemAccess_flags access)
{
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address = reserve(2 * GRANULE);
    OK(cuMemCreate(&handle, GRANULE, &ON_DEVICE_0, 0));
    OK(cuMemMap(address, GRANULE, 0, handle, 0));
    OK(cuMemRelease(handle));
    if (access != CU_MEM_ACCESS_FLAGS_PROT_NONE)
        OK(allow(address, GRANULE, access));
    return address;
}

uint32_t read_word(CUdeviceptr address)
{
    uint32_t word;
    OK(cuMemcpyDtoH(&word, address, sizeof word));
    return word;
}
