/* The pinned sources of copies that the program has yet to wait for, as they were at the call. */
#pragma once

#include "evidence/span.h"
#include "model/log.h"

/* Does nothing unless the source lies in one piece of pinned or registered memory. */
void sources_add(struct span source, const struct operation *copy);

/* These report those that have changed, and forget them. The first takes those that the program has
 * waited for. The second takes all. */
void sources_judge_awaited(void);
void sources_judge_all(void);

/* Those of the context's copies, or with NULL all. */
void sources_forget(const struct context *context);

/* Whether a copy with this stack was made by one of NVIDIA's libraries. Slow. */
bool sources_are_librarys(uint32_t stack);
