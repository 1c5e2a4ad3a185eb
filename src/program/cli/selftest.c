/* The CUDA program that `doctor` runs in a child process. */
#include "cli/selftest.h"

#include "diagnose/diagnose.h"
#include "report/words.h"

#include <cuda.h>
#include <dlfcn.h>
#include <string.h>

/* PTX 7.0 dates from CUDA 11, so every supported driver can compile it. The second store keeps
 * the warp alive, with the address in its registers, until the first has faulted. */
static const char ptx[] = ".version 7.0\n"
                          ".target sm_50\n"
                          ".address_size 64\n"
                          ".visible .entry " SELFTEST_KERNEL "(.param .u64 data, .param .u64 at)\n"
                          "{\n"
                          "    .reg .b32 %value;\n"
                          "    .reg .b64 %address, %offset;\n"
                          "    ld.param.u64 %address, [data];\n"
                          "    ld.param.u64 %offset, [at];\n"
                          "    cvta.to.global.u64 %address, %address;\n"
                          "    add.u64 %address, %address, %offset;\n"
                          "    mov.u32 %value, 1;\n"
                          "    st.global.u32 [%address], %value;\n"
                          "    membar.sys;\n"
                          "    st.global.u32 [%address], %value;\n"
                          "    ret;\n"
                          "}\n";

#define DRIVER_CALLS(X)                                                                            \
    X(cuInit)                                                                                      \
    X(cuDriverGetVersion)                                                                          \
    X(cuGetErrorName)                                                                              \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuCtxSetCurrent)                                                                             \
    X(cuMemAlloc_v2)                                                                               \
    X(cuMemFree_v2)                                                                                \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleGetFunction)                                                                         \
    X(cuLaunchKernel)                                                                              \
    X(cuStreamSynchronize)

static struct {
#define DECLARE(name) __typeof__(name) *name;
    DRIVER_CALLS(DECLARE)
#undef DECLARE
} driver;

/* Returns NULL, or why it failed. */
static const char *load_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return dlerror();
    const char *missing = NULL;
#define LOAD(name) missing = (driver.name = dlsym(library, #name)) ? missing : "it lacks " #name;
    DRIVER_CALLS(LOAD)
#undef LOAD
    return missing;
}

static const char *error_name(CUresult error)
{
    const char *name = NULL;
    driver.cuGetErrorName(error, &name);
    return name ? name : "an unknown error";
}

static json_t *describe_devices(void)
{
    json_t *devices = json_array();
    int count = 0;
    driver.cuDeviceGetCount(&count);
    for (int i = 0; i < count; i++) {
        CUdevice device = 0;
        char name[256] = "";
        int virtual_memory = 0, major = 0, minor = 0;
        driver.cuDeviceGet(&device, i);
        driver.cuDeviceGetName(name, sizeof name - 1, device);
        driver.cuDeviceGetAttribute(
            &virtual_memory, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, device);
        driver.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
        driver.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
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
        driver.cuDriverGetVersion(&version);
        json_object_set_new(facts, "version", json_integer(version));
        CUresult error = driver.cuInit(0);
        json_object_set_new(facts, error ? "init_error" : "devices",
                            error ? diagnose_text(error_name(error)) : describe_devices());
    }
    json_dumpf(facts, stdout, 0);
    json_decref(facts);
    return 0;
}

static bool failed(CUresult error, const char *step)
{
    if (error)
        words_complain("self-test: %s gave %s", step, error_name(error));
    return error != CUDA_SUCCESS;
}

static int store(size_t size, uint64_t offset)
{
    CUdevice device;
    CUcontext context;
    CUmodule module;
    CUfunction kernel;
    CUdeviceptr buffer;
    void *parameters[] = {&buffer, &offset};
    return failed(driver.cuInit(0), "starting CUDA") ||
           failed(driver.cuDeviceGet(&device, 0), "finding a device") ||
           failed(driver.cuDevicePrimaryCtxRetain(&context, device), "making a context") ||
           failed(driver.cuCtxSetCurrent(context), "entering the context") ||
           failed(driver.cuModuleLoadData(&module, ptx), "compiling the kernel") ||
           failed(driver.cuModuleGetFunction(&kernel, module, SELFTEST_KERNEL), "the look-up") ||
           failed(driver.cuMemAlloc_v2(&buffer, size), "allocating") ||
           failed(driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL),
                  "the launch") ||
           failed(driver.cuStreamSynchronize(NULL), "the kernel") ||
           failed(driver.cuMemFree_v2(buffer), "freeing");
}

int selftest_main(const char *part)
{
    enum { SIZE = SELFTEST_BUFFER_SIZE, LAST = SIZE - sizeof(uint32_t) };
    const char *load_error = load_driver();
    if (strcmp(part, "probe") == 0)
        return probe(load_error);
    if (load_error) {
        words_complain("self-test: %s", load_error);
        return 1;
    }
    return store(strcmp(part, "slack") == 0 ? LAST : SIZE,
                 strcmp(part, "bug") == 0 ? SELFTEST_BAD_OFFSET : LAST);
}
