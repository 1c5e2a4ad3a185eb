/* What the host and the canary kernel share. */
#pragma once

#include <stdint.h>

#define CANARY_KERNEL_NAME "gpuguard_canary"

enum {
    CANARY_THREADS = 256,
    CANARY_TASKS = 64,       /* per launch, to keep the parameters near 2 KiB */
    CANARY_LANES = 4096,     /* streams per context that can have a marker */
    CANARY_DAMAGES = 1024,   /* reports that the host can fall behind by */
    CANARY_WIDTH = 4096,     /* the longest canary on one side of a buffer */
    CANARY_COUNTERS = 65536, /* progress counters for graph nodes */
    CANARY_FAULT_COUNT = 3,  /* its place in the control block */
    CANARY_NO_LANE = 0xffff  /* a launch that writes no marker */
};

/* Set in canary_task.address: write the canaries, do not check them. */
#define CANARY_ARM (UINT64_C(1) << 63)

/* The canaries are the `front` bytes before a buffer and the `back` bytes after it. */
struct canary_task {
    uint64_t address;
    uint64_t size;
    uint64_t owner; /* these two are the host's own, and come back with a damage report */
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

/* Pinned host memory, so it stays readable after the context dies. */
struct canary_mailbox {
    /* The first page is the control block of the driver's fault queue. While its count of faults
     * differs from `faults_known`, the kernel does nothing that the host could see. */
    uint32_t queue_control[1024];
    uint32_t faults_known;
    uint64_t markers[CANARY_LANES];
    struct canary_damage damages[CANARY_DAMAGES];
    uint32_t counters[CANARY_COUNTERS];
};

/* The kernel's one parameter. It runs one block per task, and at least one. */
struct canary_launch {
    uint64_t mailbox; /* device address of the canary_mailbox */
    uint64_t marker;  /* stored to markers[lane] once every task is done */
    uint64_t tag;     /* the host's own; comes back with a damage report */
    uint64_t counter; /* if not 0, the device address of a counter to raise by one */
    uint32_t lane;
    uint32_t count;
    struct canary_task tasks[CANARY_TASKS];
};

/* A canary byte depends on its address, so that a copied neighbour does not pass for it. Its values
 * avoid 0x00, 0xff, ASCII and the top bytes of everyday floats, so damage spans the whole store. */
#define CANARY_WORD UINT64_C(0xd9e3a597ed8bd3a9)
