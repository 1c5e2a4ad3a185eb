/* Reads the calling thread's CPython frames without the GIL. A hook must never take the GIL, since
 * its caller may hold a lock that the GIL's owner wants; and it need not, since a thread's own
 * frames cannot change while it is in the hook. */
#pragma once

#include <stdint.h>

/* Valid only until the hook that captured it returns. */
struct python_frame {
    const char *code;
    int offset; /* of the running instruction, in bytes */
    uint64_t identity;
};

struct python_line {
    const char *function; /* UTF-8, kept for good */
    const char *file;
    uint32_t line;
};

/* The running CPython's minor version, or 0 if there is none in this process. */
int python_frames_version(void);

void python_frames_start(void);

/* Innermost first. Returns how many there are, and mixes them into `hash`. */
uint32_t python_frames_capture(struct python_frame *frames, uint32_t limit, uint64_t *hash);

/* Callers take turns. */
struct python_line python_frames_describe(const struct python_frame *frame);
