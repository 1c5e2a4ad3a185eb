/* Asks the process's CPython which tensors its variables refer to. */
#pragma once

/* Returns a file to close with the JSON of src/adapters/tensors.py, or -1. The caller never takes
 * the GIL: another thread does, and is waited for only briefly. */
int python_tensors_list(void);
