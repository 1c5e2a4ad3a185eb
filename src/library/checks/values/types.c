/* Which buffers hold floating-point numbers, and of what width. */
#include "checks/values/types.h"

#include "base/platform.h"
#include "common/syntax.h"
#include "heap/zones.h"
#include "model/selection.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In a kernel's `pointees`, beside a scan_type. */
enum { UNTOLD = UINT8_MAX };

enum scan_type types_named(const char *name)
{
    static const char *const names[][4] = {
        [SCAN_F64] = {"float64", "complex128", "double", "double2"},
        [SCAN_F32] = {"float32", "complex64", "float", "float4"},
        [SCAN_F16] = {"float16", "complex32", "__half", "__half2"},
        [SCAN_BF16] = {"bfloat16", "__nv_bfloat16", "__nv_bfloat162"},
        [SCAN_E5M2] = {"float8_e5m2", "__nv_fp8_e5m2"},
        [SCAN_E4M3] = {"float8_e4m3fn", "__nv_fp8_e4m3"},
    };
    for (size_t type = 0; type < LENGTH(names); type++) {
        for (size_t i = 0; i < LENGTH(*names) && names[type][i]; i++) {
            if (strcmp(name, names[type][i]) == 0)
                return type;
        }
    }
    return SCAN_OPAQUE;
}

/* `type` is as in "float const*". A pointer to void says nothing. */
static uint8_t pointee_of(struct slice type)
{
    char text[64];
    snprintf(text, sizeof text, "%.*s", slice_length(type), type.start);
    const char *star = memchr(type.start, '*', slice_length(type));
    bool is_pointer = star && star == memrchr(type.start, '*', slice_length(type));
    text[strcspn(text, " *")] = '\0';
    return is_pointer && strcmp(text, "void") != 0 ? types_named(text) : UNTOLD;
}

static void read_signature(struct kernel *kernel)
{
    char *signature = OUTSIDE(kernel_demangle(kernel->name));
    struct slice list = syntax_last(signature ?: "").parameters, type;
    memset(kernel->pointees, UNTOLD, sizeof kernel->pointees);
    for (size_t i = 0; i < sizeof kernel->pointees && syntax_next(&list, ",", &type); i++)
        kernel->pointees[i] = pointee_of(type);
    kernel->has_pointees = true;
    free(signature);
}

/* A buffer that is carved into parts of several types has none. */
static void give(const struct operation *launch, uint32_t offset, enum scan_type type)
{
    struct allocation *buffer =
        zones_owner(launch->buffers, launch->buffer_count, operation_word(launch, offset));
    if (!buffer || buffer->layout || buffer->pooled.is_segment)
        return;
    struct values *values = &buffer->values;
    values->type = values->is_typed && values->type != type ? SCAN_OPAQUE : type;
    values->is_typed = true;
}

void types_learn(const struct operation *launch, const struct copy *copy)
{
    struct kernel *kernel = launch->kernel;
    if (!kernel->has_pointees)
        read_signature(kernel);
    for (uint32_t i = 0; i < least(kernel->parameter_count, sizeof kernel->pointees); i++) {
        if (kernel->pointees[i] != UNTOLD)
            give(launch, kernel->parameters[i].offset, kernel->pointees[i]);
    }
    for (uint32_t i = 0; copy && copy->function && i < copy->facts.pointer_count; i++) {
        if (copy->facts.pointees[i] != SCAN_OPAQUE && !copy->facts.pointers[i].variable)
            give(launch, copy->facts.pointers[i].offset, copy->facts.pointees[i]);
    }
}

enum scan_type types_of(struct allocation *buffer)
{
    if (buffer->layout && !buffer->values.is_typed) {
        buffer->values.type = types_named(buffer->layout->dtype);
        buffer->values.is_typed = true;
    }
    return buffer->values.type;
}
