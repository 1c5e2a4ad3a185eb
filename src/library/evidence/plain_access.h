/* Tells from a kernel's machine code whether an access is plain, and so whether it can race. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct machine_code {
    const void *bytes;
    size_t size;
    int major; /* of the compute capability */
};

/* False for an access that is meant to meet other threads' writes, and when in doubt. `offset` is
 * the instruction's, and `shared` says where it went. */
bool plain_access_at(struct machine_code code, uint64_t offset, bool shared);

/* True for an atomic exchange whose result is dropped. */
bool plain_access_only_stores(struct machine_code code, uint64_t offset);

/* Whether a thread can learn from the instruction with this index how far another has come. */
bool plain_access_may_await_flag(struct machine_code code, size_t index);
