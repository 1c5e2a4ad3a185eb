/* Renders what the explaining helper found. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* The assertion and the tensor that was hit, to follow the summary. */
void cause_print_subject(FILE *out, const json_t *finding);

/* What a rerun showed and the value that made the bad address, to follow the site. */
void cause_print(FILE *out, const json_t *finding, bool colour);
