/* Decides which loads of the pattern of --checks=init are errors. */
#pragma once

#include "evidence/access_report.h"

/* Whether it would be one in a library's kernel that is the first to get the buffer. It may wait.
 */
bool unwritten_counts_in_library(const struct allocation *buffer, uint32_t stack);

/* Reports it, if it is one. The origin is zeroed if it is not known. */
void unwritten_judge(const struct access_site *site, const struct patched_function *function,
                     struct access_origin origin);

/* From when a kernel's `open_trials` is raised, its loads of shared memory are held back. Closing
 * the trial reports them, unless they were `harmless`. */
bool unwritten_is_held(const struct kernel *kernel);
void unwritten_close_trial(struct kernel *kernel, bool harmless);
