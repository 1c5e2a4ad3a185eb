/* The bytes of a tensor's view, in a form that the GPU can test. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { VIEW_LEVELS = 2, VIEW_LIMIT = 16 /* of one launch */ };

/* [begin, end) is cut into rows, and each row may be cut again. Only the first `width` bytes of
 * every `stride` belong to the view. A level that is not needed has zeros, and so do all levels of
 * a view of 4 GiB or more. */
struct view_bounds {
    uint64_t begin, end;
    struct view_level {
        uint32_t stride, width;
        uint32_t inverse; /* (2^32 - 1) / stride */
    } levels[VIEW_LEVELS];
    uint32_t number; /* among the launch's views */
    uint32_t padding;
};

#ifdef __CUDACC__
#define VIEW_FUNCTION static __device__ __forceinline__
#else
#define VIEW_FUNCTION static inline
#endif

VIEW_FUNCTION bool view_holds(const struct view_bounds *view, uint64_t address, uint32_t size)
{
    uint32_t offset = (uint32_t)(address - view->begin);
    bool holds = address >= view->begin && address + size <= view->end;
    for (int i = 0; holds && i < VIEW_LEVELS && view->levels[i].stride; i++) {
        offset %= view->levels[i].stride;
        holds = offset + size <= view->levels[i].width;
    }
    return holds;
}
