/* The buffers that the guilty launch can reach, and the contents of those that are small enough. */
#pragma once

#include "diagnose/diagnosis.h"

enum { GPU_PAGE = 2 << 20 }; /* what the driver maps at a time */

/* Bytes that are read into this process's memory, smallest buffer first. */
enum { INPUT_READ_LIMIT = 64 << 20, INPUTS_READ_LIMIT = 256 << 20 };

struct input {
    struct record_allocation raw;
    const struct argument *argument; /* the first that points to it; NULL if none does */
    bool freed;                      /* before the launch */
    bool tried;
    bool holds_pointers;
    unsigned char *bytes; /* NULL if it was not read */
    uint64_t canary;      /* 0 if not known */
    uint64_t fill;        /* what its unwritten bytes repeat; 0 if that is not known */
};

struct inputs {
    const struct diagnosis *diagnosis; /* it has a guilty launch */
    int device;
    const json_t *tensors; /* from tensors_match; may be NULL */
    struct input *list;
    size_t count;
    bool cut; /* there were more than a saved launch can hold */
};

/* Takes the arguments' buffers, the one that was hit, and those that pointers in them lead to.
 * Needs a current context on `device`. */
void inputs_gather(struct inputs *inputs, const struct diagnosis *diagnosis, int device);
void inputs_release(struct inputs *inputs);

/* Whether the 4 or 8 bytes at `offset` are gpuguard's, and no data of the program's. */
bool inputs_unwritten(const struct input *input, uint64_t offset, unsigned size);
