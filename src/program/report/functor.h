/* Finds, among a generic kernel's template arguments, the functor or lambda that it applies. */
#pragma once

#include "common/syntax.h"

/* Template arguments that are nested more deeply than this are not looked at. */
enum { FUNCTOR_DEPTH_LIMIT = 16 };

/* The functor that the template argument `type` is, or wraps. Absent if there seems to be none. */
struct slice functor_in(struct slice type);

/* The first one in any template argument of `name`. */
struct slice functor_among_arguments(struct slice name);
