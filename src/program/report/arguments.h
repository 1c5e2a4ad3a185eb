/* Renders the buffers among a guilty launch's arguments, and what last wrote each. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

void arguments_print(FILE *out, const json_t *finding, bool colour);
