/* For programs that use only the driver API: a module with the kernel `store(values, index)`. */
#pragma once

#include "program.h"

#ifdef __CUDACC__
#define STORE_IMAGE                                                                                \
    ".version 7.0\n.target sm_75\n.address_size 64\n"                                              \
    ".visible .entry store(.param .u64 values, .param .u64 index) {\n"                             \
    "  .reg .u64 %address, %index;\n"                                                              \
    "  ld.param.u64 %address, [values];\n"                                                         \
    "  ld.param.u64 %index, [index];\n"                                                            \
    "  mad.lo.u64 %address, %index, 4, %address;\n"                                                \
    "  st.global.u32 [%address], 1;\n"                                                             \
    "  ret;\n}\n"
#else
extern "C" __global__ void store(int *values, long index)
{
    values[index] = 1;
}
#define STORE_IMAGE KERNEL(store)
#endif

/* Starts the driver, makes a context current and loads the module. */
inline CUfunction load_store(CUmodule *module)
{
    CUcontext context;
    CUfunction function;
    CHECK(cuInit(0));
    CHECK(cuCtxCreate(&context, nullptr, 0, 0));
    CHECK(cuModuleLoadData(module, STORE_IMAGE));
    CHECK(cuModuleGetFunction(&function, *module, "store"));
    return function;
}
