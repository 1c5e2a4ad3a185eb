/* Turns what the patches of --thorough have seen into incidents. Without it these do nothing. */
#pragma once

#include "fault/kernels.h"

/* A device function that has been patched. Never freed. */
struct patched_function {
    struct kernel *kernel;
    uint64_t pc, size;
    const void *cubin; /* NULL if it has no line information */
    size_t cubin_size;
};

/* Takes the next place in the table's `kernels`. NULL if there is none left. */
struct access_kernel *accesses_enrol(struct patched_function *function);

/* Call it once the launches have finished. Hold no lock but the fault lock. */
void accesses_collect(void);

/* The same after a fault. Returns whether one of the accesses was that fault. */
bool accesses_explain(const struct record_incident *fault);
