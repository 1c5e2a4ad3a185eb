/* The inside of the simulated driver, a stand-in for libcuda.so.1. tests/README.md describes it.
 *
 * One lock covers all state. Every entry point takes it, and the functions below expect it to be
 * held unless they say otherwise. Waiting releases it. Each kind of object is kept on a list, so
 * that one which a program never destroys is no leak to LeakSanitizer. */
#pragma once

#define __CUDA_API_VERSION_INTERNAL
#pragma GCC visibility push(default)
#include <cuda.h>

#include "driver/newer.h"
#pragma GCC visibility pop

#include "kernel.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utlist.h>

#define EXPORT __attribute__((visibility("default")))

enum { MAX_DEVICES = 8, GRANULE = 2 << 20, ARGUMENT_BYTES = 4096 };

/* The host's. As in the real driver, the fault queue gives an address to this precision. */
#define PAGE ((size_t)getpagesize())

/* entry.c: start-up, the lock, and the table of entry points. */

struct settings {
    int devices;
    int version, major, minor; /* of CUDA, and of the compute capability */
    size_t memory;             /* of each device */
    size_t largest_reservation;
    size_t launch_lag, dump_time; /* milliseconds */
    bool peers, vmm, fault_queue, dumps;
};
extern struct settings settings;

struct entry_point {
    const char *name;
    void *function;
};

/* What stream 0 means in the call that this thread is in. */
extern _Thread_local CUstream default_stream;

CUresult sim_enter(CUstream meaning_of_0); /* locks, and says whether cuInit has run */
CUresult sim_leave(CUresult result);
void sim_lock(void);
void sim_unlock(void);
void sim_wait(void); /* until the next sim_announce */
void sim_announce(void);
void *sim_new(size_t size); /* zeroed; the simulator aborts when the host is out of memory */
void sim_spawn(void *(*body)(void *), void *argument);
uint64_t sim_next_id(void);
uint64_t sim_nanoseconds(void);

/* series.c: the first CUDA version that has the call. */
int series_first_version(const char *symbol);

/* Makes an exported function known to cuGetProcAddress. */
#define LISTED(name)                                                                               \
    static const struct entry_point entry_##name                                                   \
        __attribute__((used, section("sim_entries"), aligned(16))) = {#name, name};

#define API_AS(name, meaning_of_0, parameters, result)                                                                                                       \
    CUresult name parameters                                                                                                                                 \
    {                                                                                                                                                        \
        static int since;                                                                                                                                    \
        return sim_leave(sim_enter(meaning_of_0) ?: REQUIRE(settings.version >= (since = since ?: series_first_version(#name)), NOT_SUPPORTED) ?: (result)); \
    }                                                                                                                                                        \
    LISTED(name)

/* An entry point whose result is one expression, evaluated under the lock. The other two forms also
 * define the variant for a per-thread default stream. */
#define API(name, parameters, result) API_AS(name, CU_STREAM_LEGACY, parameters, result)
#define API_PTSZ(name, parameters, result)                                                         \
    API(name, parameters, result) API_AS(name##_ptsz, CU_STREAM_PER_THREAD, parameters, result)
#define API_PTDS(name, parameters, result)                                                         \
    API(name, parameters, result) API_AS(name##_ptds, CU_STREAM_PER_THREAD, parameters, result)

/* Steps for such expressions, to be joined with `?:`. */
#define ANSWER(out, value) ((out) ? (*(out) = (value), CUDA_SUCCESS) : CUDA_ERROR_INVALID_VALUE)
#define REQUIRE(condition, error) ((condition) ? CUDA_SUCCESS : CUDA_ERROR_##error)
#define DO(action) ((action), CUDA_SUCCESS)
#define IGNORE __attribute__((unused))

static inline size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

/* context.c. Contexts are never freed, so a stale handle is recognised. */

struct CUctx_st {
    CUdevice device;
    bool active;
    int retains;
    unsigned peers; /* a bit for each device whose memory it may use */
    uint64_t id;
    size_t stack_limit;
    CUstream legacy_stream;
    CUcontext primary; /* that a green context is a part of */
    struct CUctx_st *next;
};

CUresult device_check(CUdevice device);
CUcontext context_current(void);
CUresult context_error(CUcontext context); /* its sticky error, or why it cannot be used */
void context_drain_device(CUdevice device);
CUresult context_check(void); /* the same for the current context */

/* Work: one step of a stream, or the content of a graph's node. */

struct CUfunc_st {
    const struct sim_kernel *code;
    CUmodule module;
    char *variables;
    bool is_kernel_handle; /* a CUkernel, which launches accept in place of a CUfunction */
    struct CUfunc_st *next;
};

typedef void sim_patch(const struct sim_thread *thread, const void *data,
                       const struct sim_access *access);

struct kernel_work {
    CUfunction function;
    sim_patch *patch; /* that it was queued or instantiated with */
    unsigned grid[3], block[3], shared_bytes;
    _Alignas(16) unsigned char arguments[ARGUMENT_BYTES];
};

struct host_work {
    CUhostFn function;
    CUstreamCallback callback;
    CUstream stream;
    void *data;
};

struct value_work {
    CUdeviceptr address;
    uint64_t value;
    unsigned width, flags;
    bool wait;
};

/* A position in a stream: it has passed once the stream holds no work up to `ticket`. */
struct point {
    CUstream stream;
    uint64_t ticket;
};

struct work {
    CUgraphNodeType type;
    union {
        struct kernel_work kernel;
        struct {
            CUDA_MEMCPY3D copy;
            bool is_staged; /* its source is the next field */
            unsigned char staged[64];
        };
        CUDA_MEMSET_NODE_PARAMS fill;
        struct host_work host;
        struct value_work value; /* BATCH_MEM_OP */
        struct point awaited;    /* WAIT_EVENT */
        CUgraph graph;           /* owned */
        CUdeviceptr freed;
    };
};

/* stream.c. Streams are never freed either. */

struct node_set {
    CUgraphNode *nodes;
    size_t count;
};

struct CUstream_st {
    CUcontext context;
    uint64_t id;
    unsigned flags;
    bool destroyed, has_worker;
    bool feeds_graphics; /* its work goes to a graphics API that never runs it */
    struct step *steps;  /* the first is running */
    size_t step_count;
    uint64_t kernel_count; /* ever queued; the clock of its events */
    struct capture *capture;
    struct node_set frontier; /* what the next captured node depends on */
    struct CUstream_st *next;
};
extern CUstream streams;

CUstream stream_new(CUcontext context, unsigned flags);
CUresult stream_find(CUstream *stream); /* resolves the default streams, and checks the context */
CUresult stream_submit(CUstream stream, const struct work *work); /* queues or captures a copy */
/* The same, for work that must also wait for `*earlier`. Moves that point to the new work. */
CUresult stream_submit_after(CUstream stream, const struct work *work, struct point *earlier);
CUresult stream_synchronize(CUstream stream);
struct point stream_end(CUstream stream);
bool point_passed(struct point point);
CUresult point_wait(struct point point);
CUresult streams_drain(CUcontext context);
void streams_destroy(CUcontext context);

/* launch.c */

/* As if the calling thread had lost its processor once the work was queued. */
CUresult lag(CUresult result);

/* event.c */

CUresult event_record(CUevent event, CUstream stream);

/* work.c */

void work_copy(struct work *to, const struct work *from);
void work_clear(struct work *work);
void work_run(CUcontext context, struct work *work); /* releases the lock meanwhile */

/* execute.c */

void execute_claim_segfaults(void);
/* Both run without the lock. A fault ends `body`, and the context. */
void execute_guarded(CUcontext context, void (*body)(const struct work *), const struct work *work);
void execute_kernel(const struct work *work);

/* fault.c */

void fault_init(void);
/* The sticky error. It reaches all of the device's contexts, and lasts as long as the process. */
CUresult fault_error(CUdevice device);
/* `page` is the address for the fault queue, or NULL for a fault that leaves no record. */
void fault_raise(CUcontext context, CUresult error, const uintptr_t *page, bool write);

/* Called around launches, without the lock, once the simulated CUPTI has attached. */
struct observed_call {
    unsigned id;
    const char *name, *symbol;
    const void *parameters;
    CUcontext context;
    CUresult result;
    uint64_t scratch;
};
typedef void observer(struct observed_call *call, bool finished);
EXPORT void simcuda_attach(observer *tool); /* NULL detaches; takes the lock */
observer *fault_observer(void);

/* module.c */

struct CUmod_st {
    const struct sim_kernel *kernel; /* its only one; NULL for gpuguard's own device code */
    CUfunction functions;
    CUmodule shared; /* what cuFuncGetModule answers: a program's kernels share their patches */
    bool unloaded;
    struct CUmod_st *next;

    /* The simulated Sanitizer API sets these, without the lock. */
    sim_patch *_Atomic patch, *_Atomic chosen_patch;
    const void *_Atomic patch_data;
    _Atomic unsigned unpatchings, data_set_after; /* the second is a value of shared's first */
};

const struct sim_kernel *builtin_find(const char *name);
CUresult kernel_prepare(struct work *work, const CUDA_KERNEL_NODE_PARAMS *launch);

/* memory.c */

enum region_kind { DEVICE, POOLED, MANAGED, PINNED, REGISTERED, MAPPING, IMPORTED };

struct region {
    uintptr_t start;
    size_t size;
    size_t extent; /* what a kernel can reach */
    enum region_kind kind;
    CUdevice device;
    CUcontext context;
    uint64_t id;
    unsigned flags;
    unsigned readers, writers; /* of a MAPPING: a bit for each device */
    bool sync_memops;
    int shared_file; /* 0 until it is shared through IPC */
    struct physical *physical;
    CUmemoryPool pool;
    struct region *prev, *next;
};

struct region *region_find(uintptr_t address);
struct region *region_find_any(uintptr_t start, size_t size); /* that overlaps the range */
struct region *region_add(uintptr_t start, size_t size, size_t extent, enum region_kind kind);
void region_remove(struct region *region);
bool region_is_host(const struct region *region);
bool region_allows(const struct region *region, CUcontext context, bool write);
CUresult memory_charge(CUdevice device, size_t size);
void memory_refund(CUdevice device, size_t size);
CUresult memory_allocate(CUdeviceptr *address, size_t size, enum region_kind kind, CUdevice device);
void memory_release(struct region *region);
void memory_release_context(CUcontext context);

/* mapping.c */

bool mapping_is_reserved(uintptr_t address);
const CUmemAllocationProp *mapping_properties(const struct region *region);

/* pool.c */

bool pool_allows(CUmemoryPool pool, CUdevice device);
void pool_refund(CUmemoryPool pool, size_t size);

/* copy.c */

/* `user` is the context that does the work; NULL for a peer call, which can reach any memory. */
CUresult copy_check(const CUDA_MEMCPY3D *copy, CUcontext user);
CUresult fill_check(const CUDA_MEMSET_NODE_PARAMS *fill, CUcontext user);
void copy_run(const struct work *work); /* without the lock */
void fill_run(const struct work *work); /* without the lock */

/* graph.c */

struct CUgraphNode_st {
    CUgraph graph;
    uint64_t id, original; /* `original` is the id of the node that it was cloned from */
    struct node_set dependencies;
    bool disabled, visited;
    CUgraphNode clone; /* scratch, while its graph is being cloned */
    void *arguments[SIM_ARGUMENTS];
    struct work work;
};

struct CUgraph_st {
    struct node_set nodes;
    struct reference *references;
    struct CUgraph_st *prev, *next;
};

bool node_set_has(const struct node_set *set, CUgraphNode node);
void node_set_add(struct node_set *set, CUgraphNode node);
void node_set_clear(struct node_set *set);
CUgraph graph_new(void);
CUgraphNode graph_add(CUgraph graph, const struct node_set *dependencies, const struct work *work);
CUgraph graph_clone(CUgraph graph);
CUgraphNode graph_find_clone(CUgraph clone, CUgraphNode original);
bool graph_is_leaf(CUgraphNode node);
void graph_free(CUgraph graph);

/* node.c */

CUresult node_check(CUgraphNode node, CUgraphNodeType type);
CUresult node_set_kernel(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *launch);
CUresult node_set_copy(CUgraphNode node, const CUDA_MEMCPY3D *copy);
CUresult node_set_fill(CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *fill);

/* executable.c */

CUresult executable_launch(CUgraphExec executable, CUstream stream);

/* capture.c. An illegal call invalidates the captures that it offends. */

void capture_leave(CUstream stream); /* for one that is destroyed */
CUresult capture_add(CUstream stream, const struct work *work);
CUresult capture_join(CUstream stream, uint64_t capture_id, const struct node_set *frontier);
uint64_t capture_id(CUstream stream);
CUresult capture_refuse_unsafe_call(void); /* by the capture modes */
CUresult
capture_refuse_wait(CUstream stream); /* if it, or for the legacy stream another, captures */
CUresult capture_refuse_drain(CUcontext context); /* if any of its streams captures */
EXPORT void simcuda_invalidate_captures(void);    /* of the current context; takes the lock */
