/* Runs the command and stays with its process tree: signals, orphans and --halt-on-error. */
#pragma once

#include "cli/watch.h"

struct supervision {
    bool started;
    int status;       /* the command's exit status, or why it did not start */
    int left_running; /* a process that may use CUDA and outlasted the wait for it, or 0 */
    bool left_others; /* any descendant is still running */
    bool halted;
    bool out_of_time; /* gpuguard itself reached its limit on CPU time */
};

/* Reads the records through `watch` until the tree has ended. The signals that it passes on stay
 * blocked afterwards, so that a second Ctrl-C does not cost the report. */
struct supervision supervise(struct watch *watch, char **command);
