/* Prints sentences. On a terminal they are wrapped to its width. In a file or a pipe each stays on
 * one line, where grep can find it. Users' text is made safe as by words_print. */
#pragma once

#include "report/words.h"

/* Goes on with a line that has reached `column`, and returns the column where it stops. */
size_t prose_print(FILE *out, size_t column, const char *format, ...) WORDS_PRINTF(3);

/* A whole line, with its line break. */
void prose_line(FILE *out, const char *format, ...) WORDS_PRINTF(2);
