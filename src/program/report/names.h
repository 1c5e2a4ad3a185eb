/* Shortens the name of a kernel or function to fit on a line. */
#pragma once

/* Returns `name`, or a form of it with at most `width` bytes, to free. Whatever `width` says, a
 * name is allowed NAMES_LEAST_WIDTH. Text that is not C++ loses its middle, and UTF-8 stays valid.
 */
enum { NAMES_LEAST_WIDTH = 40 };
char *names_shorten(const char *name, int width);
