/* Rules of what a fault leaves behind. */
#include "rules.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void fault(void)
{
    OK(launch_count(reserve(GRANULE), NULL));
    FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
}

RULE(a_fault_is_late_and_stops_the_stream)
{
    CUdeviceptr gap = reserve(GRANULE);
    hold(NULL);
    OK(launch_count(MARK(0), NULL));
    WORKS(launch_count(gap, NULL));
    WORKS(launch_hold(NULL));
    WORKS(launch_count(MARK(1), NULL));
    open_gate();
    FAILS(cuStreamSynchronize(NULL), ILLEGAL_ADDRESS);
    EQUAL(board->marks[0], 1);
    EQUAL(stays_below(&board->marks[1], 1), true);
}

RULE(a_fault_is_sticky)
{
    CUstream other = new_stream(CU_STREAM_NON_BLOCKING), another;
    CUdeviceptr buffer;
    CUevent event;
    uint32_t word;
    OK(cuMemAlloc(&buffer, 4));
    OK(cuEventCreate(&event, 0));
    OK(cuEventRecord(event, other));
    OK(cuCtxSynchronize());
    fault();
    FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
    FAILS(cuStreamQuery(other), ILLEGAL_ADDRESS);
    FAILS(cuStreamQuery(CU_STREAM_LEGACY), ILLEGAL_ADDRESS);
    FAILS(cuEventQuery(event), ILLEGAL_ADDRESS);
    FAILS(launch_count(buffer, other), ILLEGAL_ADDRESS);
    FAILS(cuMemcpyDtoH(&word, buffer, sizeof word), ILLEGAL_ADDRESS);
    FAILS(cuStreamCreate(&another, 0), ILLEGAL_ADDRESS);
    FAILS(cuMemFree(buffer), ILLEGAL_ADDRESS);
    FAILS(cuMemAlloc(&buffer, 4), ILLEGAL_ADDRESS);
}

RULE(a_dead_context_can_be_named_and_its_mappings_removed)
{
    CUdeviceptr mapped = new_mapping(CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    CUcontext current = NULL;
    CUdevice device;
    fault();
    WORKS(cuCtxGetCurrent(&current));
    EQUAL(current == context, true);
    WORKS(cuCtxGetDevice(&device));
    WORKS(cuCtxPushCurrent(context));
    WORKS(cuCtxPopCurrent(&current));
    WORKS(cuMemUnmap(mapped, GRANULE));
}

RULE(a_reset_does_not_cure_a_fault)
{
    CUcontext fresh;
    fault();
    WORKS(cuDevicePrimaryCtxReset(0));
    FAILS(cuDevicePrimaryCtxRetain(&fresh, 0), ILLEGAL_ADDRESS);
    FAILS(cuCtxCreate(&fresh, NULL, 0, 0), ILLEGAL_ADDRESS);
}

RULE(a_fault_reaches_the_other_contexts_of_its_device)
{
    CUcontext first = context, second;
    CUdeviceptr buffer;
    OK(cuCtxCreate(&second, NULL, 0, 0));
    scene_enter(second);
    fault();
    WORKS(cuCtxDestroy(second));
    OK(cuCtxSetCurrent(first));
    FAILS(cuMemAlloc(&buffer, 4), ILLEGAL_ADDRESS);
    FAILS(cuCtxSynchronize(), ILLEGAL_ADDRESS);
    FAILS(cuCtxCreate(&second, NULL, 0, 0), ILLEGAL_ADDRESS);
}

RULE(a_misaligned_access_has_its_own_error)
{
    OK(launch_count(new_mapping(CU_MEM_ACCESS_FLAGS_PROT_READWRITE) + 2, NULL));
    FAILS(cuCtxSynchronize(), MISALIGNED_ADDRESS);
}

/* The wait itself may succeed. Dumps are armed for the contexts that are made afterwards. */
RULE(with_dumps_armed_the_error_follows_the_dump)
{
    char folder[] = "/tmp/driver-rules-XXXXXX", path[64];
    unsigned flags = CU_COREDUMP_LIGHTWEIGHT_FLAGS | CU_COREDUMP_SKIP_ABORT;
    bool on = true;
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/dump", folder);
    OK(cuDevicePrimaryCtxRelease(0));
    OK(cuCoredumpSetAttributeGlobal(CU_COREDUMP_FILE, path, &(size_t){strlen(path) + 1}));
    OK(cuCoredumpSetAttributeGlobal(CU_COREDUMP_GENERATION_FLAGS, &flags, &(size_t){sizeof flags}));
    OK(cuCoredumpSetAttributeGlobal(CU_COREDUMP_ENABLE_ON_EXCEPTION, &on, &(size_t){sizeof on}));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    scene_enter(context);

    OK(launch_count(reserve(GRANULE), NULL));
    CUresult result = cuCtxSynchronize();
    for (int i = 0; i < 20000 && result == CUDA_SUCCESS; i++) {
        usleep(1000);
        result = cuCtxSynchronize();
    }
    FAILS(result, ILLEGAL_ADDRESS);
    EQUAL(unlink(path), 0);
    rmdir(folder);
}
