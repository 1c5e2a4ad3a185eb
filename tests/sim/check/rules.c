/* The simulated driver refuses what the real one refuses. If it did not, the tests that run on it
 * would pass code that fails on a GPU. */
#include <cuda.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include <cmocka.h>

#include "../kernel.h"

#define OK(call) assert_int_equal(call, CUDA_SUCCESS)
#define FAILS(call, error) assert_int_equal(call, CUDA_ERROR_##error)

static const size_t GRANULE = 2 << 20;
static const CUmemAllocationProp ON_DEVICE_0 = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                                .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
static const CUmemAccessDesc FOR_DEVICE_0 = {{CU_MEM_LOCATION_TYPE_DEVICE, 0},
                                             CU_MEM_ACCESS_FLAGS_PROT_READWRITE};

static int enter_context(void **context)
{
    return cuInit(0) || cuCtxCreate((CUcontext *)context, NULL, 0, 0);
}

static int leave_context(void **context)
{
    return cuCtxDestroy(*context) != CUDA_SUCCESS;
}

static void store_one(const struct sim_thread *thread, const unsigned char *arguments)
{
    (void)thread;
    **(int *const *)arguments = 1;
}

static CUresult launch_store(CUdeviceptr address, CUstream stream)
{
    static const struct sim_kernel code = {.magic = SIM_KERNEL_MAGIC,
                                           .name = "store",
                                           .run = store_one,
                                           .argument_count = 1,
                                           .arguments = {{0, sizeof address}}};
    CUmodule module;
    CUfunction function;
    OK(cuModuleLoadData(&module, &code));
    OK(cuModuleGetFunction(&function, module, "store"));
    return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&address}, NULL);
}

static void mappings_are_whole_and_can_alias(void **state)
{
    (void)state;
    const size_t size = 2 * GRANULE;
    CUmemGenericAllocationHandle handle;
    CUdeviceptr first;
    int value = 0;
    OK(cuMemAddressReserve(&first, 2 * size, 0, 0, 0));
    FAILS(cuMemCreate(&handle, 4096, &ON_DEVICE_0, 0), INVALID_VALUE);
    OK(cuMemCreate(&handle, size, &ON_DEVICE_0, 0));
    FAILS(cuMemMap(first, GRANULE, 0, handle, 0), NOT_SUPPORTED);
    FAILS(cuMemMap(first, GRANULE, GRANULE, handle, 0), NOT_SUPPORTED);
    OK(cuMemMap(first, size, 0, handle, 0));
    OK(cuMemMap(first + size, size, 0, handle, 0));
    FAILS(cuMemSetAccess(first, GRANULE, &FOR_DEVICE_0, 1), INVALID_VALUE);
    OK(cuMemSetAccess(first, 2 * size, &FOR_DEVICE_0, 1));
    OK(launch_store(first, NULL));
    OK(cuMemcpyDtoH(&value, first + size, sizeof value));
    assert_int_equal(value, 1);

    CUipcMemHandle shared;
    FAILS(cuIpcGetMemHandle(&shared, first), INVALID_VALUE);
    FAILS(cuPointerSetAttribute(&value, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, first), NOT_SUPPORTED);
    OK(cuMemUnmap(first, 2 * size));
    OK(cuMemRelease(handle));
}

static void a_fault_is_late_and_sticky(void **state)
{
    (void)state;
    CUdeviceptr gap, buffer;
    OK(cuMemAddressReserve(&gap, GRANULE, 0, 0, 0));
    OK(launch_store(gap, NULL));
    FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
    FAILS(cuMemAlloc(&buffer, 4), ILLEGAL_ADDRESS);
}

static void streams_run_on_their_own(void **state)
{
    (void)state;
    CUstream blocking, independent;
    uint32_t *flags;
    OK(cuStreamCreate(&blocking, 0));
    OK(cuStreamCreate(&independent, CU_STREAM_NON_BLOCKING));
    OK(cuMemAllocHost((void **)&flags, 8));
    OK(cuStreamWaitValue32(blocking, (CUdeviceptr)flags, 1, CU_STREAM_WAIT_VALUE_EQ));
    OK(cuStreamWriteValue32(NULL, (CUdeviceptr)(flags + 1), 5, 0));
    usleep(20000);
    FAILS(cuStreamQuery(NULL), NOT_READY);
    OK(cuStreamWriteValue32(independent, (CUdeviceptr)flags, 1, 0));
    OK(cuStreamSynchronize(NULL));
    assert_int_equal(flags[1], 5);
}

static void illegal_calls_end_a_capture(void **state)
{
    (void)state;
    CUstream stream;
    CUdeviceptr buffer;
    CUgraph graph;
    OK(cuStreamCreate(&stream, 0));
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    FAILS(cuMemAlloc(&buffer, 4), STREAM_CAPTURE_UNSUPPORTED);
    FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);

    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    OK(cuMemAlloc(&buffer, 4));
    FAILS(launch_store(buffer, NULL), STREAM_CAPTURE_IMPLICIT);
    FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);

    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    FAILS(cuCtxSynchronize(), STREAM_CAPTURE_UNSUPPORTED);
    FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);
}

static void note_destruction(void *flag)
{
    __atomic_store_n((bool *)flag, true, __ATOMIC_RELEASE);
}

static void an_executable_keeps_its_user_objects(void **state)
{
    (void)state;
    static bool destroyed;
    CUgraph graph;
    CUgraphExec executable;
    CUuserObject object;
    OK(cuGraphCreate(&graph, 0));
    OK(cuUserObjectCreate(&object, &destroyed, note_destruction, 1,
                          CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    OK(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphDestroy(graph));
    usleep(20000);
    assert_false(__atomic_load_n(&destroyed, __ATOMIC_ACQUIRE));
    OK(cuGraphExecDestroy(executable));
    for (int i = 0; i < 10000 && !__atomic_load_n(&destroyed, __ATOMIC_ACQUIRE); i++)
        usleep(1000);
    assert_true(destroyed);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_context, leave_context)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(mappings_are_whole_and_can_alias),
        TEST(a_fault_is_late_and_sticky),
        TEST(streams_run_on_their_own),
        TEST(illegal_calls_end_a_capture),
        TEST(an_executable_keeps_its_user_objects),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
