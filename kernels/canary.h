/* What the host and the canary kernel share. */
#pragma once

#include <stdint.h>

#define CANARY_KERNEL_NAME "gpuguard_canary"

enum {
    CANARY_THREADS = 256,
    CANARY_TASKS = 64,        /* per launch, to keep the parameters near 2 KiB */
    CANARY_STREAMS = 4096,    /* streams per context that can have a marker */
    CANARY_DAMAGES = 1024,    /* reports that the host can fall behind by */
    CANARY_REVOKED = 4096,    /* patterns that can be revoked at a time */
    CANARY_WIDTH = 4096,      /* the longest canary on one side of a buffer */
    CANARY_COUNTERS = 65536,  /* progress counters for graph nodes */
    CANARY_FAULT_COUNT = 3,   /* its place in the control block */
    CANARY_NO_STREAM = 0xffff /* a launch that writes no marker */
};

/* Set in canary_task.address: write the canaries, do not check them. Of such tasks with the same
 * `since`, unless that is 0, only the first to run does: another would wipe out damage. */
#define CANARY_ARM (UINT64_C(1) << 63)

/* Set with it: do that after the task before this one, which checks the same memory. */
#define CANARY_CHAINED (UINT64_C(1) << 62)

/* The canaries are in memory of the program's, which may have gone to other uses by the time that
 * the task runs. The task is void if its pattern is then among the mailbox's `revoked`. */
#define CANARY_BORROWED (UINT64_C(1) << 61)

/* The canaries are the `front` bytes before a buffer and the `back` bytes after it. */
struct canary_task {
    uint64_t address;
    uint64_t size : 43;
    uint64_t pattern : 21; /* for canary_word */
    uint64_t owner;        /* these two are the host's own, and come back with a damage report */
    uint32_t since;
    uint16_t front;
    uint16_t back;
};

struct canary_damage {
    uint64_t owner;
    int64_t first; /* the lowest and highest damaged offset on one side of the buffer */
    int64_t last;
    uint64_t tag;
    uint32_t since;
    uint32_t serial; /* written last: the report's position in the sequence, from 1 */
};

struct canary_revocation {
    uint32_t pattern; /* plus one */
    uint32_t spared;  /* the stream whose tasks still come in time */
    uint32_t arming;  /* not 0 if the one that writes the canaries does too */
};

/* Pinned host memory, so it stays readable after the context dies. */
struct canary_mailbox {
    /* The first page is the control block of the driver's fault queue. While its count of faults
     * differs from `faults_known`, the kernel does nothing that the host could see. There is room
     * for the largest page that a host can have. */
    uint32_t queue_control[(64 << 10) / sizeof(uint32_t)];
    uint32_t faults_known;
    uint32_t released; /* see hold.h */
    uint64_t markers[CANARY_STREAMS];
    uint64_t reached[CANARY_STREAMS]; /* the marker that is next, once the work before it is done */
    struct canary_damage damages[CANARY_DAMAGES];
    uint32_t counters[CANARY_COUNTERS];
    struct canary_revocation revoked[CANARY_REVOKED]; /* by the pattern's remainder */
};

/* The kernel's one parameter. It runs one block per task, and at least one. */
struct canary_launch {
    uint64_t mailbox; /* device address of the canary_mailbox */
    uint64_t marker;  /* stored to markers[stream] once every task is done */
    uint64_t tag;     /* the host's own; comes back with a damage report */
    uint64_t counter; /* if not 0, the device address of a counter to raise by one */
    uint32_t stream;
    uint32_t count;
    struct canary_task tasks[CANARY_TASKS];
};

#ifdef __CUDACC__
#define CANARY_FUNCTION static __host__ __device__ inline
#else
#define CANARY_FUNCTION static inline
#endif

enum { CANARY_PATTERNS = 113 * 112 * 113 };

/* The 8 bytes that a canary repeats, which differ for each pattern below CANARY_PATTERNS. So an
 * overrun that copies one buffer's canary onto another's still shows.
 *
 * Old canaries end up inside later buffers, where a correct program may multiply them by zero. So
 * every odd byte is 0x83, which makes any aligned fp16, bf16, fp32 or fp64 tiny, and every even one
 * is from 0x81 to 0xfa, which is finite in fp8. As an index the word leads far from its buffer. The
 * even bytes vary within a pattern too, so that a canary does not pass for its own neighbour. */
CANARY_FUNCTION uint64_t canary_word(uint32_t pattern)
{
    uint32_t step = 1 + pattern / 113 % 112;
    uint64_t first = pattern % 113, second = (first + step) % 113;
    uint64_t third = (second + step + pattern / (113 * 112)) % 113, fourth = pattern % 9;
    return UINT64_C(0x83f2838183818381) + (first | second << 16 | third << 32 | fourth << 48);
}

CANARY_FUNCTION uint8_t canary_byte(uint64_t word, uint64_t address)
{
    return (uint8_t)(word >> (address % 8 * 8));
}
