/* Makes a copy use the original's __device__ variables, and have none of its own. */
#pragma once

#include "rewrite/builder.h"
#include "rewrite/rewrite.h"

struct shared_variables {
    uint64_t *in_bank; /* to free: the variable whose address each 8 bytes of bank 4 hold, or 0 */
    size_t count;
};

/* Changes the builder's cubin in place. Returns why it cannot be done, or NULL. */
const char *variables_share(struct builder *builder, const struct rewrite_request *request,
                            struct shared_variables *shared);
