/* Which buffers hold floating-point numbers, and of what width. */
#pragma once

#include "checks/checked/copy.h"
#include "scan.h"

/* By the name that PyTorch or C++ has for it. */
enum scan_type types_named(const char *name);

/* Gives its buffers the types that a kernel's signature or its stores show. `copy` may be NULL. */
void types_learn(const struct operation *launch, const struct copy *copy);

/* SCAN_OPAQUE unless a framework or kernels have said one thing. */
enum scan_type types_of(struct allocation *buffer);
