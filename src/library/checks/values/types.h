/* Which buffers hold floating-point numbers, and of what width. */
#pragma once

#include "heap/allocation.h"
#include "model/log.h"
#include "scan.h"

/* By the name that PyTorch or C++ has for it. */
enum scan_type types_named(const char *name);

/* Gives its buffers the types that a kernel's signature or its stores show. Other threads can run.
 */
void types_learn(const struct operation *launch, struct context *context);

/* SCAN_OPAQUE unless a framework or kernels have said one thing. */
enum scan_type types_of(struct allocation *buffer);
