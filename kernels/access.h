/* What the host and the patches of --thorough share. The table lies in pinned host memory, and each
 * context has a copy in device memory. The copy may be behind, so it only lets an access through: a
 * patch reports what the original forbids too, and reports it there. */
#pragma once

#include "footprint.h"
#include "view.h"

#include <stdint.h>

#define ACCESS_UNIT_BYTES (UINT64_C(514) << 20) /* of the arena */
#define ACCESS_LOOK_CLOSER (UINT64_C(1) << 63)  /* in access_bounds.end: there is poison inside */

/* So that a patch finds the table from its access_kernel without a load. */
#define ACCESS_TABLE_ALIGNMENT (UINT64_C(1) << 20)

/* An address's place in access_table.units. The arena starts at a multiple of the unit. */
#define ACCESS_UNIT(address)                                                                       \
    ((uint32_t)((address) >> 20) / (uint32_t)(ACCESS_UNIT_BYTES >> 20) % ACCESS_UNITS)

enum {
    ACCESS_UNITS = 1 << 16,
    ACCESS_PAGE_BYTES = 4096,
    ACCESS_BUCKETS = 1 << 13,
    ACCESS_WAYS = 8,
    ACCESS_MARKS = 1 << 17,
    ACCESS_SITES = 256,
    ACCESS_KERNELS = 1 << 15,
    ACCESS_TRACED = 1 << 14,
    ACCESS_UNWRITTEN_SITES = 256,
    ACCESS_REGION_BYTES = 2 << 20,
    ACCESS_COUNT_LIMIT = 1 << 16, /* for one instruction in one launch */
    ACCESS_NULL_BYTES = 1 << 16,
    ACCESS_INSTRUCTION_BYTES = 16,
    ACCESS_HEATED = 1 << 21, /* instructions */
    ACCESS_TRAILS = 1 << 16,
    ACCESS_HEAP_GRANULES = 1 << 19,
    ACCESS_TURN_TENSORS = 24,
    ACCESS_SHADOWED_BLOCKS = 1 << 16,
    ACCESS_SHADOW_GRANULE = 256,
    ACCESS_SHADOW_SCALE = 6,      /* bytes of shadow for one of shared memory */
    ACCESS_SHADOW_TAIL = 2 << 20, /* for the block that gets the ring's last granule */
    ACCESS_SHADOWED_INSTRUCTIONS = (1 << 16) - 1,
};

/* What --checks=init fills new memory with. It reads as a NaN of any width. */
#define ACCESS_UNWRITTEN_WORD UINT32_C(0xfff5ffd3)

enum { ACCESS_CHECK_INIT = 1, ACCESS_CHECK_STREAMS = 2, ACCESS_CHECK_VIEWS = 4 };

/* A trail says who was last at a word or a barrier. From bit 0 it has the instruction's number in
 * its kernel, counted from 1, and then these. A barrier's has only a tag after the thread. */
enum { TRAIL_THREAD_AT = 18, TRAIL_BLOCK_AT = 28, TRAIL_CHANGE_AT = 44, TRAIL_TAG_AT = 52 };

/* For ACCESS_UNORDERED, where a trail has its tag: the other access was a load. */
#define TRAIL_OF_LOAD (UINT64_C(1) << TRAIL_TAG_AT)

enum { ACCESS_IN_GLOBAL, ACCESS_IN_SHARED, ACCESS_IN_LOCAL };

/* Why a patch wrote an access down. The host decides whether it is a finding. */
enum access_reason {
    ACCESS_OUT_OF_BOUNDS,
    ACCESS_MISALIGNED,
    /* An atomic on 8 or 16 bits reads the enclosing word and then swaps it. These two begin inside
     * the bounds and end outside. */
    ACCESS_WORD_READ,
    ACCESS_WORD_ATOMIC,
    ACCESS_OUTSIDE_VIEW,
    ACCESS_UNWRITTEN, /* a load that saw the pattern */
    ACCESS_RACE,      /* the word changed during a pause before the access */
    /* In shared memory, with no barrier since another thread's access: one of another warp, or of
       its own. */
    ACCESS_UNORDERED,
    ACCESS_UNORDERED_LANES,
    ACCESS_LANES_MEET,    /* lanes of a warp store to one place in global memory */
    ACCESS_RACE_SPREAD,   /* a warp wrote memory after such a load of global memory */
    ACCESS_WRONG_MASK,    /* a warp barrier's mask, in `limit`, lacks the thread */
    ACCESS_SPLIT_BARRIER, /* another thread was at another block barrier */
    /* In memory from a kernel's malloc. `limit` is the buffer's size, or 0 if that is not known. */
    ACCESS_HEAP_OUT_OF_BOUNDS,
    ACCESS_HEAP_FREED,
    ACCESS_HEAP_DOUBLE_FREE,
    ACCESS_HEAP_BAD_FREE,
    /* The rest are traces: perhaps correct, written once, and of use only if the context dies. */
    ACCESS_FIRST_IN_REGION, /* outside the arena, where a host pointer looks like any other */
    ACCESS_BELOW_STACK,
    ACCESS_REASONS
};

/* What may be touched in one unit of the arena. */
struct access_bounds {
    uint64_t begin, end;
};

/* The first access of one instruction for one reason. */
struct access_site {
    unsigned long long key; /* 0 while the entry is free */
    uint64_t pc;
    uint64_t kernel; /* the address of its access_kernel in the original */
    uint64_t address;
    uint64_t detail; /* the other side's trail, or the heap buffer's address; 0 if not known */
    uint32_t size, limit;
    uint32_t is_write, space, reason;
    uint32_t block[3], thread[3];
    uint32_t grid_size[2], block_size[2]; /* to take a trail apart */
    uint32_t node;                        /* of a graph, counted from 1; 0 if that is not known */
    uint32_t count;
    uint32_t ready; /* written last */
};

/* The patches' user data is the address of one of these, inside the copy, plus the seal. Any other
 * value leaves a kernel unchecked: in a graph, one that was given no data gets arbitrary bits. */
#define ACCESS_SEAL (UINT64_C(0x6d97) << 48)
struct access_kernel {
    uint16_t shared_base;   /* where the program's shared memory starts in the window */
    uint8_t reaches_shared; /* not 0 if the patches may read and write that themselves */
    uint8_t is_shadowed;    /* not 0 if only barriers order its threads */
    uint32_t shared_bytes;  /* static */
    uint32_t stack_bytes;   /* for each thread; 0 if not known */
    uint32_t code_bytes;    /* from `pc` on. Code elsewhere may be a child kernel's */
    uint64_t pc;
};

struct access_early {
    uint32_t is_early; /* the kernel ahead has not ended */
    uint32_t accesses; /* changes with each of those */
};

/* What the patches know of the one launch or node that is running. */
struct access_turn {
    uint32_t node; /* as in a footprint */
    uint16_t view_count, tensor_count;
    struct view_bounds views[VIEW_LIMIT];
    struct access_bounds storages[VIEW_LIMIT]; /* of those, where nothing else is to be touched */
    struct access_bounds tensors[ACCESS_TURN_TENSORS]; /* that have footprints of their own */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order decides what is copied */
struct access_table {
    uint64_t arena_start, arena_size;
    uint64_t poison_start, poison_size; /* around all poison outside the arena */
    uint32_t stack_top;                 /* 0 if not known */
    uint32_t has_sites;
    uint64_t original; /* the address of the host's table */
    uint32_t checks;
    uint32_t mark_count;
    uint32_t padding[2];
    uint64_t variables_start, variables_size; /* around all __device__ variables */
    struct access_kernel kernels[ACCESS_KERNELS];
    struct access_bounds units[ACCESS_UNITS];
    uint64_t traced[ACCESS_TRACED]; /* not 0 once a trace with this hash has been written */
    /* A hash table of the pages with forbidden bytes, and a bit for each of their bytes. */
    uint64_t pages[ACCESS_BUCKETS * ACCESS_WAYS];
    uint32_t poison[ACCESS_BUCKETS * ACCESS_WAYS][ACCESS_PAGE_BYTES / 32];
    struct access_bounds marks[ACCESS_MARKS]; /* forbidden as well, and in order */
    struct access_site sites[ACCESS_SITES], traces[ACCESS_SITES];
    /* Each copy has its own of these. A launch's footprints are moved to the host after it. */
    __attribute__((aligned(16 << 10))) uint64_t unwritten[ACCESS_UNWRITTEN_SITES];
    struct access_footprint footprints[FOOTPRINT_BUFFERS];
    /* From here on a copy starts as zeros, and the host never looks. */
    uint64_t trails[ACCESS_TRAILS];
    uint32_t raced_warp; /* the last whose global load raced, until it writes memory; or 0 */
    uint8_t heat[ACCESS_HEATED]; /* how often --checks=races has tried each instruction */
    uint32_t heap[ACCESS_HEAP_GRANULES];
    struct access_turn turn;
    struct access_early early;
    uint64_t reported[ACCESS_SITES]; /* races that each launch reports once for an instruction */
    /* The shadow of shared memory is a ring of granules, which follows the table. */
    uint32_t shadow_granules; /* a power of two; 0 if there is none */
    __attribute__((aligned(128))) uint32_t shadow_taken;
    __attribute__((aligned(128)))
    uint64_t shadows[ACCESS_SHADOWED_BLOCKS]; /* a block's tag, and above it its first granule */
};

/* The first of the ways that can hold a page. Neighbouring pages never share them. */
#define ACCESS_FIRST_WAY(page)                                                                     \
    ((uint32_t)((page) + ((page) >> 13) * 40503 + ((page) >> 26) * 977) % ACCESS_BUCKETS *         \
     ACCESS_WAYS)
