/* The CUDA program that `doctor` runs in a child process. */
#include "cli/selftest.h"

#include "cli/selftest_copies.h"
#include "diagnose/diagnose.h"
#include "replay/gpu.h"
#include "report/words.h"

#include <stdlib.h>
#include <string.h>

/* PTX 7.0 dates from CUDA 11, so every supported driver can compile it. A store does not wait
 * for its fault, even at a memory barrier. So the warp spins for about 30 ms, to be in the core
 * dump, and the second store keeps the address in its registers. */
static const char ptx[] = ".version 7.0\n"
                          ".target sm_50\n"
                          ".address_size 64\n"
                          ".visible .entry " SELFTEST_KERNEL "(.param .u64 data, .param .u64 at)\n"
                          "{\n"
                          "    .reg .b32 %value;\n"
                          "    .reg .b64 %address, %offset, %start, %cycles;\n"
                          "    .reg .pred %early;\n"
                          "    ld.param.u64 %address, [data];\n"
                          "    ld.param.u64 %offset, [at];\n"
                          "    cvta.to.global.u64 %address, %address;\n"
                          "    add.u64 %address, %address, %offset;\n"
                          "    mov.u32 %value, 1;\n"
                          "    st.volatile.global.u32 [%address], %value;\n"
                          "    mov.u64 %start, %clock64;\n"
                          "spin:\n"
                          "    mov.u64 %cycles, %clock64;\n"
                          "    sub.u64 %cycles, %cycles, %start;\n"
                          "    setp.lt.u64 %early, %cycles, 50000000;\n"
                          "    @%early bra spin;\n"
                          "    st.volatile.global.u32 [%address], %value;\n"
                          "    ret;\n"
                          "}\n";

static json_t *describe_devices(void)
{
    json_t *devices = json_array();
    int count = 0;
    gpu.cuDeviceGetCount(&count);
    for (int i = 0; i < count; i++) {
        CUdevice device = 0;
        char name[256] = "";
        int virtual_memory = 0, major = 0, minor = 0;
        gpu.cuDeviceGet(&device, i);
        gpu.cuDeviceGetName(name, sizeof name - 1, device);
        gpu.cuDeviceGetAttribute(&virtual_memory,
                                 CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, device);
        gpu.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
        gpu.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
        json_array_append_new(devices, json_pack("{so sb si si}", "name", diagnose_text(name),
                                                 "virtual_memory", virtual_memory, "major", major,
                                                 "minor", minor));
    }
    return devices;
}

static int probe(const char *load_error)
{
    json_t *facts = json_pack("{so}", "load_error", diagnose_text(load_error));
    if (!load_error) {
        int version = 0;
        gpu.cuDriverGetVersion(&version);
        json_object_set_new(facts, "version", json_integer(version));
        CUresult error = gpu.cuInit(0);
        json_object_set_new(facts, error ? "init_error" : "devices",
                            error ? diagnose_text(gpu_error_name(error)) : describe_devices());
    }
    json_dumpf(facts, stdout, 0);
    json_decref(facts);
    return 0;
}

static int store(size_t size, uint64_t offset)
{
    int device = 0;
    CUmodule module;
    CUfunction kernel;
    CUdeviceptr buffer;
    void *parameters[] = {&buffer, &offset};
    return gpu_failed(gpu_start(&device), "self-test: starting CUDA") ||
           gpu_failed(gpu.cuModuleLoadData(&module, ptx), "self-test: compiling the kernel") ||
           gpu_failed(gpu.cuModuleGetFunction(&kernel, module, SELFTEST_KERNEL),
                      "self-test: the look-up") ||
           gpu_failed(gpu.cuMemAlloc_v2(&buffer, size), "self-test: allocating") ||
           gpu_failed(gpu.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL),
                      "self-test: the launch") ||
           gpu_failed(gpu.cuStreamSynchronize(NULL), "self-test: the kernel") ||
           gpu_failed(gpu.cuMemFree_v2(buffer), "self-test: freeing");
}

int selftest_main(const char *part)
{
    enum { SIZE = SELFTEST_BUFFER_SIZE, LAST = SIZE - sizeof(uint32_t) };
    const char *load_error = gpu_load();
    if (strcmp(part, "probe") == 0)
        return probe(load_error);
    if (load_error) {
        words_complain("self-test: %s", load_error);
        return 1;
    }
    if (strncmp(part, SELFTEST_COPIES_PART, strlen(SELFTEST_COPIES_PART)) == 0)
        return selftest_copies((int)strtol(part + strlen(SELFTEST_COPIES_PART), NULL, 10));
    return store(strcmp(part, "slack") == 0 ? LAST : SIZE,
                 strcmp(part, "bug") == 0 ? SELFTEST_BAD_OFFSET : LAST);
}
