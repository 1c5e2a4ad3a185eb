/* Finds the optional libraries of the CUDA toolkit. */
#pragma once

/* Says where gpuguard is installed: `folder` is its lib/. Call it before toolkit_open. */
void toolkit_locate(const char *folder);

/* Opens `name` (CUPTI or the Sanitizer API) from the loader's path, NVIDIA's Python packages where
 * gpuguard is installed, CUDA_HOME, /usr/local/cuda, or the toolkit whose compute-sanitizer is on
 * PATH. Returns a dlopen handle, or NULL. */
void *toolkit_open(const char *name);
