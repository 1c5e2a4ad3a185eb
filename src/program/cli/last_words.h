/* Makes the program say why, and exit with 125, when it cannot reach its end. */
#pragma once

/* Covers crashes, the limit on CPU time, and libraries that exit when memory runs out. */
void last_words_prepare(void);

/* Names the run directory that a sudden end would leave behind; NULL for none. */
void last_words_mention(const char *directory);

/* The program has its result, and may exit with it. */
void last_words_cancel(void);
