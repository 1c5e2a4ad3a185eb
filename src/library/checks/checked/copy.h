/* Each kernel's checked copy: made at its first launch, and kept until its module goes. */
#pragma once

#include "evidence/accesses.h"
#include "evidence/arguments.h"
#include "model/code.h"
#include "rewrite/rewrite.h"

/* A copy has __constant__ variables of its own, which get the original's values before each launch.
 */
struct constants {
    CUdeviceptr original, own;
    size_t size; /* 0 if it reads none */
};

struct copy {
    CUfunction function; /* NULL if there is none */
    bool is_checkable;   /* the kernel is not one of NVIDIA's */
    struct rewritten facts;
    struct constants constants;
    uint32_t shared_start, shared_bytes; /* of its static shared memory */

    /* The rest is copy.c's. */
    CUfunction original;
    CUmodule module, original_module;
    struct code code;
    struct context *context;
    uint64_t context_serial;
    bool is_settled; /* it has been made, or never will be */
    struct patched_function enrolled;
    struct variable *variables;
    uint32_t attribute_changes;
    struct copy *prev, *next;
};

static inline uint64_t pointer_value(const struct rewrite_pointer *pointer,
                                     const struct operation *launch)
{
    return pointer->variable ?: operation_word(launch, pointer->offset);
}

/* Never NULL. A new copy expects pointers where this launch has them. If the kernel's copy has not
 * been made yet and `may_make` is false, it has no function. */
const struct copy *copy_for(const struct launch_call *call, struct kernel *kernel,
                            struct context *context, bool may_make);

/* The same for a launch or a node that has been described. */
const struct copy *copy_for_operation(const struct operation *launch, struct context *context,
                                      bool may_make);

/* The program has unloaded this module or library. With NULL too, it drops the copies of contexts
 * that have ended. */
void copy_forget_code(const void *code);
