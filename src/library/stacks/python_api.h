/* Calls into the process's CPython, which the library is not linked with. */
#pragma once

#include "driver/driver.h"

#include <dlfcn.h>

/* A function of the C API, with this result and these parameters. */
#define PYTHON(result, name, ...) ((result(*)(__VA_ARGS__))driver_dlsym(RTLD_DEFAULT, #name))

/* Runs one of the adapters in globals of its own, which start with `variable`. It takes over the
 * reference to `value`. Returns a reference to the globals, or NULL if the code raised. Needs the
 * GIL. */
void *python_api_run(const char *source, const char *module, const char *variable, void *value);
