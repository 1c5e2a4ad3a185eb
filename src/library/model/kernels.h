/* What is known of each kernel: its name, its parameters and how it has behaved. */
#pragma once

#include "common/record.h"
#include "driver/driver.h"

#include <stdatomic.h>

enum kernel_origin { KERNEL_UNCLASSIFIED, KERNEL_OF_PROGRAM, KERNEL_OF_LIBRARY };

/* Functions with one name and one parameter list share it. */
struct kernel {
    const char *name; /* mangled */
    uint64_t hash;    /* of the name and the parameters */
    const struct record_parameter *parameters;
    uint32_t parameter_count;
    uint32_t parameter_bytes;
    bool selected;        /* by --kernel and --skip-kernel */
    bool waits_for_ranks; /* as its name shows */
    bool may_block;       /* it can wait for the host, so the host must not wait for it */
    bool overran;         /* a wait for it has been given up */
    bool suspect;         /* it was one of several candidates for some damage */
    bool triggers;        /* it lets the next kernel start early; known under --checks=streams */
    bool leads_early;     /* it has been followed by a launch that may start early */
    uint8_t origin;       /* known only once selection_classify has been asked */
    uint32_t holds;
    uint32_t attribute_changes; /* that the program has made to any of its functions, */
    uint64_t attributes_set;    /* and a bit for each attribute that they were to */

    uint32_t open_trials;   /* see evidence/unwritten.h */
    bool ignores_unwritten; /* as the last of those showed */

    bool has_pointees, is_in_trails; /* these three belong to checks/values */
    uint8_t pointees[32];

    bool counted, checked; /* for the summary of --thorough-budget */

    uint64_t stale_launches; /* with a freed buffer among the arguments */
    uint64_t needed_until;   /* the launch that pushes its last one out of the log */
};

/* Whether nothing is to be queued behind its launches, so that the next can start early. */
bool kernel_keeps_overlap(const struct kernel *kernel);

/* Asks the driver about a CUfunction or a CUkernel, and returns the kernel with a hold on it.
 * `fallback` is the name if the driver has none. */
struct kernel *kernel_describe(CUfunction function, const char *fallback);

/* These take NULL. A hold may be taken only by someone who can count on
 * another. */
struct kernel *kernel_hold(struct kernel *kernel);
void kernel_drop(struct kernel *kernel);

/* Frees the kernels that nothing holds and the log no longer mentions. Returns how many are left.
 */
size_t kernels_collect(void);
