/* What every renderer asks of a finding. docs/formats.md lists its keys.
 *
 * Findings also come from stored files, so a missing or mistyped key reads as "not known". */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* A member of an object; NULL if it is missing or JSON null, or if `object` is NULL. */
json_t *field(const json_t *object, const char *key);
const char *field_text(const json_t *object, const char *key);
const char *field_or(const json_t *object, const char *key, const char *fallback);
json_int_t field_number(const json_t *object, const char *key);
bool field_true(const json_t *object, const char *key);
bool field_is(const json_t *object, const char *key, const char *text);

/* Adds to an integer member, stopping at the largest value. */
void field_add(json_t *object, const char *key, json_int_t amount);

struct finding_kind {
    const char *name;
    const char *meaning;
};

/* Ends with a NULL name. */
extern const struct finding_kind finding_kinds[];

/* "out-of-bounds read in kernel blur(float*)", to free. A long kernel name is shortened. */
char *finding_title(const json_t *finding);

/* The title and the summary as one sentence, to free. */
char *finding_sentence(const json_t *finding);

/* The innermost frame of the user's own code that has a file and a line, or NULL. */
json_t *finding_user_frame(const json_t *stack);

/* The site, unless it came from a rerun. A rerun can fail, so what it gives must not decide which
 * findings are the same or suppressed. */
json_t *finding_own_site(const json_t *finding);

/* The site or frame to pin an annotation to, or NULL. It prefers a file in the checkout. */
json_t *finding_place(const json_t *finding);

/* The part of `path` below the checkout (the CI system's, else the working directory), or NULL if
 * it lies outside. A relative path is taken to be inside. */
const char *finding_checkout_path(const char *path);

/* That part, or else all of `path`. */
const char *finding_short_path(const char *path);

/* Text that is equal for two findings when they are one bug in the same code, whichever process met
 * it. To free. */
char *finding_identity(const json_t *finding);
