/* Notices the program attaching a CUPTI tool of its own. */
#pragma once

/* Our stand-in for dlsym(handle, name), or NULL if that is not a function that attaches CUPTI. */
void *profiler_substitute(void *handle, const char *name);
