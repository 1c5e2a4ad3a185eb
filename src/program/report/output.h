/* Writes files so that a reader sees the old contents or all of the new. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct output {
    FILE *file;
    char *target;
    char *temporary; /* NULL for a device or a pipe, which is written in place */
};

/* All three return false with errno set. */

/* Whether output_open would work. It changes nothing, and does not open a pipe. */
bool output_check(const char *path);

bool output_open(struct output *output, const char *path);

/* Puts the file in place if every write succeeded, and releases `output` either way. */
bool output_commit(struct output *output);
