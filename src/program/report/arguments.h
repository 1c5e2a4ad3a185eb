/* Renders the buffers among a guilty launch's arguments, and what last wrote each. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

void arguments_print(FILE *out, const json_t *finding, bool colour);

/* Finishes a line that has reached `column` with one buffer, and says what last wrote it. */
void arguments_print_buffer(FILE *out, size_t column, const json_t *finding, const json_t *pointer,
                            bool colour);
