/* What is known of each kernel: its name, its parameters and how it has behaved. */
#pragma once

#include "common/record.h"
#include "driver/driver.h"

#include <stdatomic.h>

/* Never freed. Functions with one name and one parameter list share it. */
struct kernel {
    const char *name; /* mangled */
    const struct record_parameter *parameters;
    uint32_t parameter_count;
    uint32_t parameter_bytes;
    bool selected;           /* by --kernel and --skip-kernel */
    _Atomic bool may_block;  /* it can wait for the host, so the host must not wait for it */
    _Atomic bool suspect;    /* it was one of several candidates for some damage */
    uint64_t stale_launches; /* with a freed buffer among the arguments; under the state lock */
};

/* Takes the state lock. `function` may also be a CUkernel. */
struct kernel *kernel_get(CUfunction function);

/* The program has looked a function up, by its name or by its CUkernel. Before CUDA 12.3 that is
 * the only way to learn the name. These take the state lock. */
void kernel_note_name(CUfunction function, const char *name);
void kernel_note_function(CUfunction function, CUkernel kernel);

/* Handles can be reused after a module or a context goes. Takes the state lock. */
void kernels_forget_handles(void);

/* Whether --kernel and --skip-kernel give the costly checks to this mangled name. */
bool kernel_name_selected(const char *name);

/* Tells the coverage what those options have left out so far. Takes the state lock. */
void kernels_note_selection(void);
