/* Asks the library, in the process that had the finding, for its memory and code. */
#pragma once

#include "common/explain.h"
#include "common/record.h"

#include <jansson.h>
#include <stdbool.h>

/* Call it first. It keeps the connection from the processes that this one starts. */
void client_connect(void);

/* Sets the variables that choose and number the GPUs as they were when the program started CUDA. */
void client_adopt_devices(void);

/* These two return memory to free, or NULL if the library does not have it. */
struct record_allocation *client_allocations(size_t *count);
void *client_code(uint32_t launch, size_t *size);

/* NULL unless the program is in Python, and its interpreter answered. */
json_t *client_tensors(void);

/* One buffer of the program, mapped here for reading. */
struct client_buffer {
    struct explain_answer place;
    int file;
    uint64_t mapping; /* 0 if it is read from the file */
};

/* Needs a current context on `device`. Call client_close afterwards, whatever this returns. */
bool client_open(struct client_buffer *buffer, const struct record_allocation *which, int device);
void client_close(struct client_buffer *buffer);

/* `buffer` is a client_buffer. */
bool client_read(void *buffer, uint64_t offset, void *bytes, size_t size);

bool client_send_result(const json_t *result);
