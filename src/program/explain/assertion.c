/* Reads the message that the driver prints for an assertion that failed in device code:
 *
 *     FILE:LINE: FUNCTION: block: [0,0,0], thread: [5,0,0] Assertion `CONDITION` failed.
 */
#include "explain/assertion.h"

#include "diagnose/text.h"

#include <stdlib.h>
#include <string.h>

static json_t *text_between(const char *start, const char *end)
{
    char *copy = xstrndup(start, (size_t)(end - start));
    json_t *text = diagnose_text(copy);
    free(copy);
    return text;
}

/* A path can hold colons too, so it ends at the first that a number and another colon follow. */
static json_t *read_place(const char *line, const char *end)
{
    for (const char *colon = line; (colon = memchr(colon, ':', (size_t)(end - colon))); colon++) {
        size_t digits = strspn(colon + 1, "0123456789");
        if (digits && strncmp(colon + 1 + digits, ": ", 2) == 0)
            return json_pack("{so sI}", "file", text_between(line, colon), "line",
                             (json_int_t)strtoll(colon + 1, NULL, 10));
    }
    return json_null();
}

json_t *assertion_find(const char *log)
{
    static const char opening[] = "] Assertion `", closing[] = "` failed.\n";
    const char *start = strstr(log, opening);
    const char *end = start ? strstr(start + strlen(opening), closing) : NULL;
    if (!end)
        return NULL;
    const char *line_break = memrchr(log, '\n', (size_t)(start - log));
    return json_pack("{so so}", "assertion", text_between(start + strlen(opening), end),
                     "assertion_place", read_place(line_break ? line_break + 1 : log, start));
}
