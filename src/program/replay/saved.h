/* A saved launch: a directory with a manifest, the kernel's code, and a file for each buffer whose
 * contents were kept. docs/formats.md describes it. */
#pragma once

#include "diagnose/diagnose.h"

#define SAVED_FORMAT "gpuguard-launch"
#define SAVED_MANIFEST "launch.json"
#define SAVED_CODE "code"
#define SAVED_BUFFER "buffer-%zu"
#define SAVED_DATA_LIMIT (UINT64_C(4) << 30) /* of all the buffers' files together */

enum {
    SAVED_VERSION = 1,
    SAVED_BUFFER_LIMIT = 1024,
    SAVED_ARGUMENT_LIMIT = 32768,
    SAVED_CODE_LIMIT = 1 << 30,
    SAVED_MANIFEST_LIMIT = 1 << 20,
    SAVED_PIECE = 4 << 20, /* buffers are handled this many bytes at a time */
};

struct saved_buffer {
    uint64_t address, size;
    bool freed;    /* before the launch */
    bool has_data; /* otherwise it is replayed as zeros */
    uint64_t checksum;
    const unsigned char *data; /* set by saved_read only */
};

struct saved_launch {
    const char *kernel; /* mangled */
    uint32_t grid[3], block[3], cluster[3];
    uint32_t shared_bytes, stack_bytes, device;
    bool cooperative;
    bool is_scratch; /* it is only for this process and its children */
    unsigned char *arguments;
    size_t argument_bytes;
    void *code;
    size_t code_size;
    struct saved_buffer *buffers;
    size_t buffer_count;
    json_t *options;  /* the text of those that the finding depends on, by flag */
    json_t *missing;  /* sentences on what could not be saved */
    json_t *manifest; /* set by saved_read only; the texts above point into it */
};

/* checksum.c. Every piece but the last must be a multiple of eight bytes. Begin with 0. */
uint64_t saved_checksum(uint64_t so_far, const void *bytes, size_t size);

/* Of the manifest's content, without its own `checksum`, however it is spaced. */
uint64_t saved_manifest_checksum(const json_t *manifest);

/* write.c. These replace what is there, and return false with errno set. A buffer's file has no
 * name of its own until the manifest is written, and in a scratch launch never. So it goes with
 * this process, however that ends. */

/* Fills `bytes` with a piece of the buffer. */
typedef bool saved_source(void *context, uint64_t offset, void *bytes, size_t size);

/* Sets the buffer's `has_data` and `checksum`. */
bool saved_write_buffer(const char *directory, struct saved_launch *launch, size_t index,
                        saved_source *source, void *context);
bool saved_write_code(const char *directory, const struct saved_launch *launch);

/* It goes last, so that a directory without one is known to be unfinished. */
bool saved_write_manifest(const char *directory, const struct saved_launch *launch);

/* read.c. Checks every file. Call saved_release afterwards, whatever this returns. */
bool saved_read(const char *directory, struct saved_launch *launch,
                char problem[DIAGNOSE_PROBLEM_SIZE]);
void saved_release(struct saved_launch *launch);
