/* Kernels that checks put around a node of an instrumented graph. */
#pragma once

#include "driver/driver.h"

struct escort_kernel {
    CUfunction function;
    uint32_t blocks, threads;
    enum {
        ESCORT_BEFORE,
        ESCORT_HOLD, /* the node may start while it runs. It comes last of those before */
        ESCORT_AFTER,
    } place;
    void *parameter;
};

/* In the order that they run in. It starts zeroed. */
struct escort {
    struct escort_kernel *kernels;
    size_t count;
};

void escort_add(struct escort *escort, struct escort_kernel kernel, const void *parameter,
                size_t size);
void escort_release(struct escort *escort);
