/* Path patterns and run directories, as both halves need them. */
#pragma once

/* Expands %p (pid), %h (host), %q{VAR} and %%. Returns a string to free, or NULL with `*problem`
 * saying what is wrong with the pattern. */
char *paths_expand(const char *pattern, int pid, const char **problem);

/* Makes a private directory with a new name under `parent`, which is created if need be, or under
 * the temporary directory when `parent` is NULL. Returns its absolute path to free, or NULL with
 * errno set. */
char *paths_make_directory(const char *parent, const char *prefix);
char *paths_make_run_directory(const char *parent);

/* Removes as much of it as it can, and follows no link. */
void paths_remove_tree(const char *directory);
