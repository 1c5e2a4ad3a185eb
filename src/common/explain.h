/* What the library and its explaining helper, `gpuguard internal explain`, say to each other.
 *
 * The helper asks and the library answers, over a socket that is the helper's descriptor 3. Data
 * travels in a file that comes with the message. An answer with no file means "not available". */
#pragma once

#include <stdint.h>

enum explain_topic {
    EXPLAIN_ALLOCATIONS = 1, /* the file is an array of record_allocation: all that are live */
    EXPLAIN_MEMORY,          /* the file holds the buffer with this `id` and `address` */
    EXPLAIN_CODE,            /* the file is the module that the kernel of `launch` came from */
    EXPLAIN_TENSORS,         /* the file is JSON: what src/adapters/tensors.py lists */
    EXPLAIN_DEVICES,         /* the file has NUL-ended variables: NAME=VALUE, or NAME if unset */
    EXPLAIN_RESULT,          /* the last: it brings a file of JSON, and gets no answer */
};

struct explain_question {
    uint32_t topic;
    uint32_t launch; /* from 0 among the incident's */
    uint64_t id, address;
};

/* Zero, but for EXPLAIN_MEMORY. */
struct explain_answer {
    uint64_t device_bytes; /* of exported device memory; 0 if the file is an ordinary one */
    uint64_t offset;       /* of the buffer in it */
    uint64_t canary;       /* the eight bytes that its canaries repeat; 0 if it has none */
    uint64_t fill;         /* those that --checks=init gives new memory, or 0 */
};

/* In seconds. The helper stops its reruns by the first. The library kills it after the second, to
 * which --save-launch adds the third. */
enum { EXPLAIN_RERUN_TIME = 20, EXPLAIN_TIME = 25, EXPLAIN_SAVE_TIME = 120 };

enum { EXPLAIN_RESULT_LIMIT = 1 << 20 };
