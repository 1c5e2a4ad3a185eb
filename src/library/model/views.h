/* The views among the tensors that a Triton kernel or a custom operator is being called with. */
#pragma once

#include "common/record.h"
#include "view.h"

/* src/adapters/views.py knows its size. */
struct view {
    struct record_view facts;
    struct view_bounds bounds;
};

/* They hold for this thread's launches until its next offer, and stay the caller's. It fills in
 * only their facts, and a launch may reorder them. Needs no lock. */
void views_offer(struct view *views, uint32_t count);
uint32_t views_offered(struct view **views);

/* They may allow more than its elements, and never less. It has some. */
struct view_bounds views_bounds(const struct record_view *view);

/* Returns a copy to free, or NULL if there are none. */
struct view *views_copy(const struct view *views, uint32_t count);
