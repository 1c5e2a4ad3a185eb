/* Gives a module's __device__ variables exact bounds. */
#pragma once

#include "heap/context.h"

struct variable {
    char *name;
    uint64_t room; /* up to the next object in its section, which may have no name to ask by */
    CUdeviceptr address; /* once it is tracked */
    struct variable *next;
};

/* Lists the variables of a cubin that the driver has accepted. Safe inside a callback. */
struct variable *variables_read(const char *cubin, size_t size);

/* These take the state lock. */
void variables_track(struct variable *variables, CUmodule module, struct context *context);
void variables_release(struct variable *variables);
