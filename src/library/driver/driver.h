/* Typed pointers to the real driver: the only way that gpuguard calls it for itself. */
#pragma once

/* Declares every symbol under its exported name (_v2, _ptsz), with no renaming macros. */
#define __CUDA_API_VERSION_INTERNAL
#pragma GCC visibility push(default)
#include <cuda.h>

#include "driver/newer.h"
#pragma GCC visibility pop

#include "base/lock.h"

#include <stdbool.h>

/* A function that this driver lacks answers CUDA_ERROR_NOT_SUPPORTED. */
struct driver_functions {
#define FUNCTION(name) __typeof__(name) *name;
#include "driver/functions.def"
#undef FUNCTION
};
extern struct driver_functions driver_functions;

/* Each use first checks that this thread has let go of the state lock. */
#define driver (*(state_assert(false, __func__), &driver_functions))

/* Lets go of it for one call, as in DRIVER(cuInit(0)). The arguments are worked out after that. */
#define DRIVER(...) OUTSIDE(driver.__VA_ARGS__)

/* The handle of libcuda.so.1, with `driver` filled in; NULL if the process has not loaded it and
 * `load` is false, or it cannot be loaded. */
void *driver_open(bool load);

/* The C library's own dlsym and dlopen, which gpuguard's exports hide. */
void *driver_dlsym(void *handle, const char *name);
void *driver_libc_function(const char *name);

/* RTLD_NEXT for a function that the C library replaced in `version`, such as "GLIBC_2.15". */
void *driver_next_function(const char *name, const char *version);

/* Whether the error is one that a dead context returns from every later call. */
bool driver_error_is_fatal(CUresult error);

/* Whether it is one of those, but comes from the hardware or a server and not from a kernel. */
bool driver_error_is_external(CUresult error);

/* Lets this thread make calls that another stream's capture would forbid, and be spoiled by.
 * Returns the mode to hand to driver_restore_capture_mode. */
CUstreamCaptureMode driver_relax_capture_mode(void);
void driver_restore_capture_mode(const CUstreamCaptureMode *mode);

/* The same, to the end of the enclosing block. */
#define RELAX_CAPTURE_MODE                                                                         \
    const CUstreamCaptureMode SCOPED(driver_restore_capture_mode) = driver_relax_capture_mode()

/* The graph's nodes, to free. */
CUgraphNode *driver_graph_nodes(CUgraph graph, size_t *count);

/* Loads one of gpuguard's own kernels. The PTX is for drivers older than the compiler. */
CUresult driver_load_kernel(CUfunction *kernel, const char *fatbin, const char *ptx,
                            const char *name);

/* 0 if the driver will not say. */
int driver_device_attribute(CUdevice device, CUdevice_attribute attribute);
int driver_function_attribute(CUfunction function, CUfunction_attribute attribute);

/* Finds its module, and turns a CUkernel into the current context's CUfunction. False if it is
 * neither, and then its launch is about to fail too. */
bool driver_locate_function(CUfunction *function, CUmodule *module);
