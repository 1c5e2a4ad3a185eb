/* Runs the parts of the self-test, each in a process of its own with a time limit. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum { TRIAL_SECONDS = 60 };

/* Clears this process's environment of gpuguard's settings. False, with errno set, if there is no
 * directory to work in. */
bool trial_begin(void);
void trial_end(void);

/* What the part "probe" printed, or NULL. */
json_t *trial_probe(void);

/* The report of one part under gpuguard run with these options, which end with NULL; or NULL. */
json_t *trial_run(char *part, char *const *options);

/* Of the latest part: the JSON that it printed, or NULL; and the file with its standard error. */
json_t *trial_output(void);
const char *trial_log(void);
