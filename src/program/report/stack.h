/* Renders a call stack for a person to read: the frames that matter, and a count of the others. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

void stack_print(FILE *out, const json_t *stack, bool colour);
void stack_print_frame(FILE *out, const json_t *frame);
