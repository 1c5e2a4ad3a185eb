/* What a kernel does with each of its buffers, as far as its machine code tells. */
#pragma once

#include "checks/checked/copy.h"

/* Sets of a launch's buffers. Those past the 64th go with that one. */
struct roles {
    uint64_t reads;  /* given to a pointer that it only loads through, or makes atomics with */
    uint64_t writes; /* that it may write */
    bool is_known;   /* or else `reads` has all, and `writes` may */
    bool writes_elsewhere; /* or may */
    bool is_closed;        /* the kernel is one of NVIDIA's */
};

static inline uint64_t roles_bit(uint32_t index)
{
    return UINT64_C(1) << (index < 63 ? index : 63);
}

/* Whether the device's kernels have copies to tell. Under --thorough they are made only for that.
 */
bool roles_can_study(const struct device *device);

/* With `may_make`, other threads can run meanwhile. The copy is NULL where none can be studied. */
const struct copy *roles_copy(const struct operation *launch, struct context *context,
                              bool may_make);
struct roles roles_of(const struct operation *launch, const struct copy *copy);
