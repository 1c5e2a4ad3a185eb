/* One renderer per format. A failed write shows in ferror(out). */
#pragma once

#include "report/result.h"

void render_finding(FILE *out, const json_t *finding, bool colour);

/* The same text without colour, to free. */
char *render_finding_text(const json_t *finding);

/* One line for a finding whose GPU core dump, or else whose explanation, is still to come. */
void render_announcement(FILE *out, const json_t *finding, bool explaining, bool colour);

/* What happened in a line, and how to get the report if it never comes. */
void render_last_resort(FILE *out, const json_t *finding, const char *record);

/* The rest need a concluded result. */
void render_summary(FILE *out, const struct result *result, bool colour);
void render_github(FILE *out, const struct result *result);

/* These three put the result's `writer` within their first RENDER_WRITER_REACH bytes. */
enum { RENDER_WRITER_REACH = 1024 };
void render_json(FILE *out, const struct result *result);
void render_sarif(FILE *out, const struct result *result);
void render_junit(FILE *out, const struct result *result);

#define RENDER_RED "\033[1;31m"
#define RENDER_GREEN "\033[1;32m"
#define RENDER_DIM "\033[2m"
#define RENDER_PLAIN "\033[0m"
