/* Which buffers hold floating-point numbers, and of what width. */
#pragma once

#include "heap/allocation.h"
#include "model/log.h"
#include "scan.h"

/* By the name that PyTorch or C++ has for it. */
enum scan_type types_named(const char *name);

/* Gives the buffers that a kernel takes as typed pointers those types. */
void types_learn(const struct operation *launch);

/* SCAN_OPAQUE unless a framework or kernels' signatures have said one thing. */
enum scan_type types_of(struct allocation *buffer);
