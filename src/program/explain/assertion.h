/* Reads the message that the driver prints for an assertion that failed in device code. */
#pragma once

#include <jansson.h>

/* The finding's `assertion` and `assertion_place` for the first such message in `log`, or NULL. */
json_t *assertion_find(const char *log);
