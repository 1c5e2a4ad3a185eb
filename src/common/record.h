/* The record file: raw evidence that the library writes and the gpuguard program reads.
 *
 * Each process that starts CUDA writes one file, NAME.rec, little-endian:
 *
 *     struct record_header, padded to RECORD_HEADER_SIZE   mapped, so counters survive a kill
 *     struct record_frame, then `size` bytes of items      appended with one write each
 *     ...
 *
 * An item is a struct record_item, its fixed part, and its tail; nothing is aligned. A frame stands
 * alone: every stack, module and allocation that it mentions is in it. Its first item is an
 * INCIDENT, a REPEAT or a NOTE.
 *
 * Compatible change: add an item type, or a field at the end of a struct whose zero means "not
 * known". Readers skip unknown items and zero-extend short ones. Anything else needs a new version.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define RECORD_MAGIC "gpuguard"
#define RECORD_SUFFIX ".rec"

/* NAME.rec.repeats is an array of uint64_t, changed in place: how many more times each incident
 * happened, by its number. */
#define RECORD_REPEATS_SUFFIX ".repeats"

/* NAME.rec.running is a record file too. It exists while launches are taking long, and has a
 * RUNNING incident for each of their streams. */
#define RECORD_RUNNING_SUFFIX ".running"

/* A note with these words in it matters only for launches that were not checked, or only to one who
 * reads a finding. The text leaves it out where it does not matter. */
#define RECORD_UNCHECKED "kernel with no checked copy"
#define RECORD_IF_ERROR "If there is an error"

/* A note that begins so goes on with a mangled name. The text joins those that differ only there.
 */
#define RECORD_KERNEL_NOTE "Kernel "

/* `gpuguard run` sets this to the directory that its processes write to, and reports for them.
 * Without it the library runs `gpuguard internal ...` itself. */
#define RECORD_DIRECTORY_VARIABLE "GPUGUARD_INTERNAL_DIR"

/* A FIFO in that directory. It needs no disk space, so it also carries the news of a full disk. */
#define RECORD_FIFO_NAME "wake"
enum {
    RECORD_WAKE_FRAME = 'f', /* an incident was written */
    RECORD_WAKE_LOST = 'x',  /* a file or frame could not be written, or gpuguard had to give up */
};

enum {
    RECORD_VERSION = 1,
    RECORD_HEADER_SIZE = 4096,
    RECORD_FRAME_MAGIC = 0x52464747,
    RECORD_FRAME_LIMIT = 32 << 20, /* bytes of items in a frame */
    RECORD_LAUNCH_LIMIT = 4096,    /* launches in a frame */
    RECORD_STACK_LIMIT = 256,      /* frames in a stack */
};

struct record_header {
    char magic[8];
    uint32_t version;
    int32_t pid;
    int32_t rank; /* -1 outside a launcher */
    int32_t driver_version;
    uint64_t start_ns; /* CLOCK_REALTIME */
    char host[72];
    char program[256];
    uint32_t mode;     /* MODE_* */
    uint32_t watcher;  /* WATCH_SHIM or WATCH_CUPTI, as of now */
    uint32_t thorough; /* nonzero under --thorough */
    uint32_t finished; /* nonzero once the checks at exit have run */
    uint64_t guarded;  /* allocations so far, by protection */
    uint64_t canary_only;
    uint64_t unguarded;
    uint64_t whole_pools; /* known pools left whole; each also has a note */
    uint64_t launches;
    uint64_t lost_frames; /* nonzero means that the result is incomplete */
    uint64_t length; /* of the file after the latest frame, so that a cut shows; 0 if not known */
    uint64_t kernels, checked_kernels; /* so far, under --thorough-budget only */
    uint64_t checked_launches;         /* with every access checked; each graph node counts */
    uint64_t stalled; /* nonzero while a context has unfinished launches and makes no progress */
    uint64_t checkable_launches; /* outside NVIDIA's libraries, where checked copies are in use */
    uint64_t covered; /* of `canary_only`, those that no launch without a checked copy was given */
    uint64_t shown;   /* written by `gpuguard run`: it has printed the frames before this offset */
    char loss[200];   /* why the first of `lost_frames` was lost */
};

struct record_frame {
    uint32_t magic;
    uint32_t size;
    uint64_t checksum; /* record_checksum of the items */
};

struct record_item {
    uint16_t type;
    uint16_t fixed_size;
    uint32_t tail_size;
};

enum record_type {
    RECORD_NOTE = 1,   /* no fixed part; tail: a sentence for the coverage summary, NUL-ended */
    RECORD_INCIDENT,   /* tail: API name, running test, evidence file name; each NUL-ended */
    RECORD_REPEAT,     /* no tail; only in records of gpuguard 0.1 */
    RECORD_LAUNCH,     /* tail: the kernel's mangled name, NUL-ended */
    RECORD_PARAMETERS, /* of the last LAUNCH; tail: `count` record_parameter, then the bytes */
    RECORD_ALLOCATION, /* tail: the name given through gpuguard.h, NUL-ended */
    RECORD_STACK,      /* no tail; its frames follow, innermost first, native before Python */
    RECORD_NATIVE_FRAME,
    RECORD_PYTHON_FRAME,      /* tail: function, file; each NUL-ended */
    RECORD_MODULE,            /* tail: path, NUL-ended */
    RECORD_SITE,              /* tail: the device function's mangled name, NUL-ended */
    RECORD_WITHDRAWAL,        /* after a NOTE; no tail */
    RECORD_FAILED_ALLOCATION, /* after a NOTE, which says the same without the stack; no tail */
    RECORD_USE,               /* tail: API name, the kernel's mangled name; each NUL-ended */
    /* No fixed part. Tail: what the explaining helper found, as NUL-ended JSON, or nothing if it
     * gave no answer. diagnose/explanation.c lists the keys. */
    RECORD_EXPLANATION,
    RECORD_OTHER,      /* tail: API name, the kernel's mangled name; each NUL-ended */
    RECORD_OTHER_SITE, /* a record_site in the same kernel as the SITE: a race's other side */
    RECORD_PROBLEM,    /* after a NOTE, which is then a reason why the check is incomplete; empty */
    RECORD_DUMP,       /* no fixed part; tail: the GPU core dump of a fatal ACCESS, NUL-ended */
    RECORD_VIEW,       /* no tail; first the one that was left, and then the launch's others */
    RECORD_STEP,       /* tail: API name, the kernel's mangled name; each NUL-ended */
    RECORD_TENSOR,     /* a record_view of the whole `allocation`, as its framework made it */
};

enum incident_type {
    /* The context died. `address` is the fault page if INCIDENT_HAS_ADDRESS. The launches are the
     * candidates, oldest first. The allocations are those around the page and those that the
     * candidates' parameters point into. The evidence file is the GPU core dump; the user's own has
     * an absolute path. */
    INCIDENT_FAULT = 1,
    /* The bytes [address, address + length) span the damage to a canary of `allocation`. The
     * launches are those since it was last seen whole; there may be none. */
    INCIDENT_CANARY,
    /* A refused copy or memset of [address, address + length). `allocation` may be 0. */
    INCIDENT_COPY,
    /* A refused free of `address`. `allocation` may be 0. */
    INCIDENT_FREE,
    /* `count` buffers of `length` bytes in all, from the stack of `allocation`, outlived main. */
    INCIDENT_LEAK,
    /* --thorough saw `count` bad accesses at one instruction, the first of `length` bytes at
     * `address`. There is a SITE and one launch. The evidence file is the kernel's cubin. A nonzero
     * `error` means that the access killed the context; 716 makes it a misaligned one. */
    INCIDENT_ACCESS,
    /* An operation on `address` of `allocation` raced with the OTHER. There is a launch if it was a
     * kernel's. */
    INCIDENT_RACE,
    /* No finding: one of the launches has been running for `length` nanoseconds. */
    INCIDENT_RUNNING,
    /* `length` bytes of `allocation` from `address` to `span_end` were NaNs or unwritten, and that
     * has reached the host by way of the STEPs. Any launch is the first that made a NaN. */
    INCIDENT_TRAIL,
};

enum incident_access { ACCESS_UNKNOWN, ACCESS_READ, ACCESS_WRITE };
enum incident_space { SPACE_GLOBAL, SPACE_SHARED, SPACE_LOCAL };

enum incident_flag {
    INCIDENT_HAS_ADDRESS = 1 << 0,
    INCIDENT_HOST_ADDRESS = 1 << 1,   /* the CPU can read the address; it is not a CUDA buffer */
    INCIDENT_NO_FAULT_QUEUE = 1 << 2, /* the driver's fault queue could not be opened */
    INCIDENT_DUMP_OFF = 1 << 3,       /* no dump: --gpu-dump=off, MPS, or arming failed */
    INCIDENT_DUMP_CUPTI = 1 << 4,     /* no dump: CUPTI or the Sanitizer API was attached */

    INCIDENT_DRIVER_HUNG = 1 << 6, /* the driver never returned, so gpuguard ended the process */
    INCIDENT_LAUNCHES_MISSING = 1 << 7, /* older candidates have left the launch history */
    INCIDENT_WRONG_FREE_CALL = 1 << 8,  /* pinned memory given to a device free, or the reverse */
    /* ACCESS: a thread ran out of its `limit` bytes of stack. `address` and `length` mean nothing.
     */
    INCIDENT_STACK_OVERFLOW = 1 << 9,
    /* Written while more evidence was to come: a fault's GPU core dump, or else an explanation. It
     * stands unless a later incident or a WITHDRAWAL has the same number. */
    INCIDENT_PRELIMINARY = 1 << 10,
    INCIDENT_EXPLAINING = 1 << 11, /* with PRELIMINARY: only the explanation was to come */
    INCIDENT_UNWRITTEN = 1 << 12,  /* ACCESS or COPY: in bounds, but nothing had written there */
    INCIDENT_BY_REUSE = 1 << 13,   /* RACE: the operation was on the freed buffer's successor */
    /* ACCESS: another thread wrote there at the same time. */
    INCIDENT_DATA_RACE = 1 << 14,
    /* ACCESS: a barrier, with no address. If a warp's mask lacked the thread, that is `limit`. */
    INCIDENT_WRONG_MASK = 1 << 15,
    INCIDENT_SPLIT_BARRIER = 1 << 16,
    /* ACCESS: in memory from a kernel's malloc. A `length` of 0 makes it a free of `address`. */
    INCIDENT_DEVICE_HEAP = 1 << 17,
    INCIDENT_WAS_FREED = 1 << 18, /* with DEVICE_HEAP, whose buffer may be unknown */
    INCIDENT_EXPORTED = 1 << 19,  /* CANARY: another process can have done it, through IPC */
    /* RACE: the host wrote `address` while the copy was still to read [span_start, span_end). Any
     * OTHER is RECORD_HOST's. For registered memory there is no `allocation`. */
    INCIDENT_BY_HOST = 1 << 20,
    INCIDENT_MARKED =
        1 << 21, /* ACCESS or COPY: in a part of `allocation` that was marked as freed */
    INCIDENT_OVERWRITTEN = 1 << 22,  /* with MARKED: not by the program, but for a graph's replay */
    INCIDENT_OUTSIDE_VIEW = 1 << 23, /* ACCESS: inside `allocation`. There is a VIEW */
    INCIDENT_UNORDERED =
        1 << 24, /* with DATA_RACE: no barrier lay between, whenever the other wrote */
    INCIDENT_IN_WARP = 1 << 25, /* with DATA_RACE: the two threads are of one warp */
    /* RACE: the later kernel may start before the earlier has ended, and had not waited for it. */
    INCIDENT_EARLY = 1 << 26,
    INCIDENT_BRANCHES = 1 << 27, /* RACE: the two are nodes of one graph */
    INCIDENT_OF_TARGET =
        1 << 28, /* with BY_HOST: it used `address` while the copy was still to write there */
    INCIDENT_NAN = 1 << 29, /* TRAIL, which has this or UNWRITTEN */
    /* The launch alone would not do it again. */
    INCIDENT_NO_RERUN = INCIDENT_DEVICE_HEAP | INCIDENT_MARKED | INCIDENT_OUTSIDE_VIEW,
};

struct record_incident {
    uint32_t type;
    uint32_t number; /* from 1 within the file */
    uint64_t time_ns;
    uint32_t flags;
    uint32_t access;
    uint64_t address;
    uint64_t length;
    uint64_t allocation; /* an id */
    uint64_t count;      /* occurrences; at least 1 */
    uint32_t stack;      /* of the refused call, or of the call that noticed; 0 if none */
    int32_t device;
    int32_t error; /* the CUresult that the program got */
    uint32_t space;
    uint64_t limit; /* FAULT: stack bytes per thread. ACCESS: size of the shared or local space */
    uint64_t failed_size;  /* of the latest allocation that failed; 0 if none has */
    uint64_t failed_clock; /* launches made before it failed */
    uint32_t failed_stack;
    uint8_t page_bits;    /* a fault page has 2 to this power of bytes; 0 stands for 12 */
    uint8_t address_bits; /* the width of the process's addresses; 0 stands for 47 */
    uint16_t reserved;
    /* ACCESS: [span_start, span_end) holds all `count` accesses. Both 0 if that is not known. */
    uint64_t span_start, span_end;
    /* ACCESS: where the tensor descriptor that it went through was made; 0 if there was none. */
    uint32_t descriptor_stack;
    /* With MARKED; 0 if it is not known. With OVERWRITTEN, where the graph's temporary was made. */
    uint32_t mark_stack;
    uint32_t replay_stack; /* with OVERWRITTEN */
    uint32_t reserved_too;
};

/* Incident `number` happened `count` more times. */
struct record_repeat {
    uint32_t number;
    uint32_t reserved;
    uint64_t count;
};

/* The preliminary incident `number` was a false alarm. */
struct record_withdrawal {
    uint32_t number;
};

struct record_failed_allocation {
    uint64_t size;
    uint32_t stack;
    uint32_t reserved;
};

enum launch_flag {
    LAUNCH_COOPERATIVE = 1 << 0,
    LAUNCH_MAY_BLOCK = 1 << 1, /* the kernel can wait for the host or for other ranks */
};

struct record_launch {
    uint64_t id;     /* from 1 within the process; the nodes of one graph replay share it */
    uint64_t stream; /* the driver's stream id; 0 for a default stream */
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t shared_bytes; /* dynamic */
    int32_t device;
    uint32_t stack;         /* of the launch, or of the graph replay */
    uint32_t capture_stack; /* where the node was captured, added or last updated */
    uint32_t node;          /* from 1 among the graph's kernel nodes; 0 outside a graph */
    uint32_t node_count;
    char api[40];
    uint32_t cluster[3]; /* blocks in a cluster, if the launch call set that */
    uint32_t flags;
};

struct record_parameters {
    uint32_t count;
};

/* Where one argument lies in the bytes, which are laid out as the kernel receives them. */
struct record_parameter {
    uint16_t offset;
    uint16_t size;
};

enum allocation_kind {
    ALLOCATION_DEVICE = 1,
    ALLOCATION_STREAM_ORDERED,
    ALLOCATION_GRAPH, /* made inside a graph */
    ALLOCATION_PINNED,
    ALLOCATION_MANAGED,
    ALLOCATION_MAPPING,     /* the program's own cuMemMap */
    ALLOCATION_IMPORTED,    /* through IPC */
    ALLOCATION_DECLARED,    /* a sub-allocation from gpuguard.h or NVTX; it lies inside another */
    ALLOCATION_VARIABLE,    /* a __device__ variable */
    ALLOCATION_DEVICE_HEAP, /* from malloc in a kernel; it has no stacks */
};

enum allocation_protection { PROTECTION_NONE, PROTECTION_CANARY, PROTECTION_GUARD };
enum allocation_state { ALLOCATION_LIVE, ALLOCATION_FREED, ALLOCATION_RESET };

/* Clocks count launches: a buffer was live for launch L if born < L and, once freed, L <= died.
 * Several allocations in a frame can have had one address at different times. */
struct record_allocation {
    uint64_t id;
    uint64_t address;
    uint64_t size;
    uint64_t territory;      /* the range, gaps and canaries included, that holds no other buffer */
    uint64_t territory_size; /* hardly more than `size` for an unguarded buffer */
    uint64_t born;
    uint64_t died;
    uint64_t peers; /* a bit for each other device that may access it */
    uint32_t stack;
    uint32_t free_stack;
    int32_t device; /* -1 for host memory */
    uint8_t kind;
    uint8_t protection;
    uint8_t state;     /* RESET: freed by the end of its context, at free_stack */
    uint8_t is_pooled; /* DECLARED: it is a tensor in one of PyTorch's private pools */
};

enum use_kind {
    USE_PASSED = 1, /* to a kernel, which may or may not have written it */
    USE_WRITTEN,    /* in whole or in part, by a copy or a memset */
    USE_ALLOCATED,
};

/* Whether the program had ordered the use before the launch. */
enum use_order { USE_ORDER_UNKNOWN, USE_ORDERED, USE_UNORDERED };

/* Whether the pinned source of a graph's copy still holds what it did at the capture. */
enum use_source { USE_SOURCE_UNKNOWN, USE_SOURCE_SAME, USE_SOURCE_CHANGED };

/* An earlier use of a buffer that one of the frame's launches was given. Those for one launch and
 * buffer come newest first, with no gap but repeats of a kernel with the same `parameters`. */
struct record_use {
    uint64_t allocation; /* an id */
    uint64_t parameters; /* PASSED: a bit for each that pointed to the buffer; 0 if not known */
    uint32_t launch;     /* from 0 among the frame's launches */
    uint32_t stack;
    uint8_t kind;
    uint8_t order;
    uint8_t in_struct; /* PASSED: each of those parameters is a struct */
    uint8_t source;
    uint8_t reserved[4];
};

/* In the place of an API name, for the host's own access, which is the later one. */
#define RECORD_HOST "host"

/* The earlier operation of a race. */
struct record_other {
    uint64_t stream, later_stream; /* ids, as in a launch */
    uint32_t stack;
    uint32_t access;
};

enum step_role {
    STEP_INFINITY = 1, /* made one that the launch was given */
    STEP_UNWRITTEN,    /* allocated what the launch was given, and nothing wrote it */
    STEP_REST,         /* wrote the buffer last, and left that part */
    STEP_BROUGHT,      /* a copy or a memset that put the NaN there */
    STEP_CARRIED,
    STEP_ARRIVED, /* the call that took it to the host */
};

struct record_step {
    uint32_t role, stack;
    uint32_t skipped; /* carriers just before it that are left out */
};

struct record_stack {
    uint32_t id;
};

struct record_native_frame {
    uint64_t return_address;
};

struct record_python_frame {
    uint32_t line;
    uint32_t borrowed; /* nonzero for frames of the thread that waits in backward() */
};

struct record_module {
    uint64_t start;
    uint64_t end;
    uint64_t bias; /* run-time address minus ELF address */
};

/* The instruction is in a function that the kernel called, and that was compiled apart from it. */
#define RECORD_OUTSIDE_KERNEL UINT64_MAX

struct record_site {
    uint64_t offset; /* of the instruction in its kernel, or RECORD_OUTSIDE_KERNEL */
    uint32_t block[3];
    uint32_t thread[3];
};

enum { RECORD_VIEW_RANK = 8 };

/* A tensor that covers only part of its storage. src/adapters/views.py writes these. */
struct record_view {
    uint64_t address;
    uint32_t item_size, rank;
    uint64_t shape[RECORD_VIEW_RANK], strides[RECORD_VIEW_RANK]; /* in elements */
    char name[40], dtype[24];                                    /* NUL-ended */
};

/* No finding that reaches farther is suppressed by default. */
enum { RECORD_HARMLESS_REACH = 64 };

/* From the buffer's edge to the far end of the incident's bytes outside it; 0 if there are none. */
static inline uint64_t record_reach(const struct record_incident *incident,
                                    const struct record_allocation *buffer)
{
    uint64_t start = incident->span_end ? incident->span_start : incident->address;
    uint64_t end = incident->span_end;
    if (!end && __builtin_add_overflow(incident->address, incident->length, &end))
        end = UINT64_MAX;
    uint64_t before = start < buffer->address ? buffer->address - start : 0;
    uint64_t after =
        end > buffer->address + buffer->size ? end - buffer->address - buffer->size : 0;
    /* A fault shows only the first of the kernel's bad accesses. */
    return incident->type == INCIDENT_FAULT ? 0 : before > after ? before : after;
}

/* 64-bit FNV-1a. */
static inline uint64_t record_checksum(const void *bytes, size_t size)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3;
    return hash;
}
