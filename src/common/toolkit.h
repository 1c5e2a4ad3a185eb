/* Finds the optional libraries of the CUDA toolkit. */
#pragma once

/* Opens `name` (CUPTI or the Sanitizer API) from the loader's path, CUDA_HOME, /usr/local/cuda, or
 * the toolkit whose compute-sanitizer is on PATH. Returns a dlopen handle, or NULL. */
void *toolkit_open(const char *name);
