/* Renders what a rerun showed, and the value that made the bad address. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

void cause_print(FILE *out, const json_t *finding, bool colour);
