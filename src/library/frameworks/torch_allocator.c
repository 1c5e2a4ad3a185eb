/* Stands between PyTorch and its CUDA caching allocator, by replacing some virtual methods.
 *
 * The allocator still gets every request. For its default pool it is given placeholders for memory,
 * and the tensor gets a guarded buffer. A private pool's memory is real, and a tensor there gets a
 * red zone. PyTorch's exceptions pass through these functions, so they hold nothing across its
 * calls, the state lock included. */
#include "frameworks/torch_allocator.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "base/state.h"
#include "driver/driver.h"
#include "frameworks/framework.h"
#include "frameworks/placeholders.h"
#include "frameworks/tensors.h"
#include "frameworks/torch_layouts.h"
#include "frameworks/torch_methods.h"
#include "frameworks/torch_types.h"
#include "pipeline/memory.h"
#include "record/journal.h"
#include "stacks/stacks.h"

#include <stdlib.h>
#include <string.h>
#include <unwind.h>

enum {
    RED_ZONE = 256,
    TORCH_ROUNDING = 512, /* of every block's size */
    FILTER_KINDS = 64,
};

#define TORCH_LARGEST (UINT64_C(1) << 60) /* it has an error of its own for this */

static struct torch_parts parts;
static void **table; /* of virtual methods, in the place of its own */
static void *originals[TORCH_METHODS];
static void (*caching_deleter)(void *address);

#define ORIGINAL(method, wrapper) ((__typeof__(wrapper) *)originals[method])

/* Private pools that are taking allocations now. */
static _Atomic int open_pools;

/* The default pool has real memory after all, as it has with expandable segments. */
static _Atomic bool default_pool_is_real;

/* What this thread has asked the allocator for. */
static THREAD_LOCAL struct request {
    enum { NOTHING, DEFAULT_POOL, PRIVATE_POOL, TO_BE_REFUSED } kind;
    uint64_t size;
    unsigned tries; /* for a segment */
} request;

static THREAD_LOCAL CUdeviceptr being_shared;

bool framework_is_calling(void)
{
    return request.kind != NOTHING;
}

bool framework_serve_segment(CUdeviceptr *address, size_t size, CUresult *result)
{
    if (request.kind != DEFAULT_POOL && request.kind != TO_BE_REFUSED)
        return false;
    /* PyTorch does not try again while a private pool is open. */
    *result =
        request.kind == TO_BE_REFUSED
            ? CUDA_ERROR_OUT_OF_MEMORY
            : placeholders_allocate(address, size, request.size, !request.tries++ && !open_pools);
    return true;
}

CUdeviceptr framework_shared_address(CUdeviceptr address)
{
    return is_placeholder(address) ? being_shared : address;
}

/* Allocating */

static void free_tensor(void *address)
{
    if (state.forked)
        return;
    uint64_t placeholder = 0;
    if (state.active) {
        STATE_ENTER;
        if (!(placeholder = tensors_free((uintptr_t)address)))
            tensors_remove_pooled((uintptr_t)address);
    }
    caching_deleter(placeholder ? (void *)placeholder : address);
}

/* With its cache off, PyTorch asks the driver for each tensor, and needs no help. */
static torch_deleter *wrapped(torch_deleter *deleter)
{
    return deleter == caching_deleter ? free_tensor : deleter;
}

static torch_deleter *raw_deleter(void *self)
{
    return wrapped(ORIGINAL(TORCH_RAW_DELETER, raw_deleter)(self));
}

static bool is_serving(void *self)
{
    return state.active && raw_deleter(self) == free_tensor && !state.bypassed;
}

static void *raw_alloc_with_stream(void *self, size_t size, CUstream cu_stream);
static void empty_cache(void *self, struct torch_pool_id pool);

/* The unwinder calls this as an exception leaves `ask`. A cleanup attribute would do the same, but
 * would load libgcc_s into every process, ahead of the one that the program brings. */
__attribute__((used)) static _Unwind_Reason_Code end_request(void)
{
    request.kind = NOTHING;
    return _URC_CONTINUE_UNWIND;
}

static __attribute__((noinline)) uint64_t ask(void *self, uint64_t size, CUstream cu_stream,
                                              struct request *what)
{
    __asm__(".cfi_personality 0x1b, end_request"); /* as a 4-byte offset */
    struct request outer = request;
    request = *what;
    void *address =
        ORIGINAL(TORCH_RAW_ALLOC_WITH_STREAM, raw_alloc_with_stream)(self, size, cu_stream);
    *what = request;
    request = outer;
    return (uintptr_t)address;
}

/* Has PyTorch raise its own OutOfMemoryError. It has no cached block for gpuguard's stream, so it
 * has to ask the driver. */
static _Noreturn void raise_out_of_memory(void *self, uint64_t size, struct context *context)
{
    memory_note_shortage(size, stacks_capture(STACK_HEAP));
    const struct stream *own = stream_own(context);
    CUstream unused = own ? own->key.cu_stream : CU_STREAM_PER_THREAD;
    OUTSIDE(ask(self, size, unused, &(struct request){.kind = TO_BE_REFUSED, .size = size}));
    fatal("PyTorch found memory where there was none");
}

/* In a context that has died nothing can touch the tensor, so the placeholder will do. */
static uint64_t guard(void *self, uint64_t size, uint64_t placeholder, int device,
                      struct stream *stream)
{
    const struct stream *any = stream ? stream : tensors_stream(device, NULL);
    if (!any || any->context->error)
        return placeholder;
    struct context *context = any->context;
    uint64_t address = tensors_allocate(size, placeholder, context, stream);
    if (!address && !open_pools && !state.captures) {
        OUTSIDE(empty_cache(self, (struct torch_pool_id){0})); /* for released private pools */
        address = tensors_allocate(size, placeholder, context, stream);
    }
    if (address || context->error)
        return address ? address : placeholder;
    OUTSIDE(caching_deleter((void *)placeholder));
    raise_out_of_memory(self, size, context);
}

/* PyTorch applies its limit only when it asks for a segment, so that is when it is read. */
static void read_limit(void *self, const struct device *device)
{
    double (*get)(void *self, int8_t device) = originals[TORCH_GET_MEMORY_FRACTION];
    double fraction = get ? OUTSIDE(get(self, (int8_t)device->ordinal)) : 1;
    quota_set(device, QUOTA_TENSORS,
              fraction < 1 ? (uint64_t)(fraction * (double)device->memory_bytes) : 0);
}

static void *make_tensor(void *self, uint64_t size, int device, CUstream cu_stream)
{
    uint64_t padding = open_pools || default_pool_is_real ? RED_ZONE : 0;
    uint64_t padded = most(size + padding, size);
    struct request what = {.kind = DEFAULT_POOL, .size = size};
    uint64_t address = ask(self, padded, cu_stream, &what);
    STATE_ENTER;
    struct stream *stream = tensors_stream(device, cu_stream);
    if (what.tries && stream)
        read_limit(self, stream->context->device);
    if (is_placeholder(address)) {
        address = guard(self, size, address, device, stream);
    } else {
        if (what.kind == DEFAULT_POOL)
            default_pool_is_real = true;
        tensors_add_pooled(address, size, round_up(padded, TORCH_ROUNDING) - size, stream);
    }
    struct allocation *tensor =
        settings.checks & CHECKS_SCANNED ? heap_find_innermost(address) : NULL;
    if (tensor && tensor->facts.address == address && tensor->facts.size == size && !tensor->layout)
        tensor->layout = torch_layouts_take(size);
    return (void *)address;
}

static struct torch_stream current_stream(void)
{
    return ((struct torch_stream(*)(int8_t device))parts.current_stream)(-1);
}

static CUstream handle_of(struct torch_stream stream)
{
    return ((CUstream(*)(const struct torch_stream *))parts.stream_handle)(&stream);
}

/* Asking for the stream starts CUDA, so that comes first. */
static struct torch_data_ptr allocate(void *self, size_t size)
{
    struct torch_stream stream = current_stream();
    if (!size || size >= TORCH_LARGEST || !is_serving(self)) {
        struct torch_data_ptr plain = ORIGINAL(TORCH_ALLOCATE, allocate)(self, size);
        plain.deleter = wrapped(plain.deleter);
        return plain;
    }
    void *address = make_tensor(self, size, stream.device.index, handle_of(stream));
    return (struct torch_data_ptr){address, free_tensor, address, stream.device};
}

static void *raw_alloc_with_stream(void *self, size_t size, CUstream cu_stream)
{
    struct torch_stream stream = current_stream();
    if (!size || !is_serving(self))
        return ORIGINAL(TORCH_RAW_ALLOC_WITH_STREAM, raw_alloc_with_stream)(self, size, cu_stream);
    return make_tensor(self, size, stream.device.index, cu_stream);
}

static void *raw_alloc(void *self, size_t size)
{
    return raw_alloc_with_stream(self, size, handle_of(current_stream()));
}

static void raw_delete(void *self, void *address)
{
    if (address && raw_deleter(self) == free_tensor)
        free_tensor(address);
    else
        ORIGINAL(TORCH_RAW_DELETE, raw_delete)(self, address);
}

static void empty_cache(void *self, struct torch_pool_id pool)
{
    ORIGINAL(TORCH_EMPTY_CACHE, empty_cache)(self, pool);
    if (state.active && !state.captures) {
        STATE_ENTER;
        tensors_relieve();
    }
}

/* The methods that take a tensor's address */

static uint64_t placeholder_of(void *address, uint64_t *size)
{
    if (!state.active)
        return 0;
    STATE_ENTER;
    return tensors_placeholder((uintptr_t)address, size);
}

static void *known_as(void *address)
{
    uint64_t placeholder = placeholder_of(address, NULL);
    return placeholder ? (void *)placeholder : address;
}

static void record_stream(void *self, const struct torch_data_ptr *tensor,
                          struct torch_stream stream)
{
    struct torch_data_ptr known = *tensor;
    if (tensor->deleter == free_tensor && tensor->data) {
        uint64_t placeholder = 0;
        if (state.active) {
            CUstream cu_stream = handle_of(stream);
            STATE_ENTER;
            placeholder = tensors_record_stream((uintptr_t)tensor->data,
                                                tensors_stream(stream.device.index, cu_stream));
        }
        known.data = known.context = placeholder ? (void *)placeholder : tensor->data;
        known.deleter = caching_deleter;
    }
    ORIGINAL(TORCH_RECORD_STREAM, record_stream)(self, &known, stream);
}

static void *get_base_allocation(void *self, void *address, uint64_t *size)
{
    if (placeholder_of(address, size))
        return address;
    return ORIGINAL(TORCH_GET_BASE_ALLOCATION, get_base_allocation)(self, address, size);
}

static struct torch_shareable share_ipc_handle(void *self, void *address)
{
    void *known = known_as(address);
    being_shared = (uintptr_t)address;
    struct torch_shareable shared = ORIGINAL(TORCH_SHARE_IPC_HANDLE, share_ipc_handle)(self, known);
    if (known != address)
        shared.offset = 0;
    return shared;
}

static void annotate_memory(void *self, void *address, const void *text)
{
    ORIGINAL(TORCH_ANNOTATE_MEMORY, annotate_memory)(self, known_as(address), text);
}

/* Private pools */

/* A pool's filter says which allocations are its own. One kind of filter has one manager. */
static struct filter_kind {
    void *_Atomic manager;
    torch_filter_call *_Atomic call;
} filter_kinds[FILTER_KINDS];

static struct filter_kind *kind_of(const struct torch_filter *filter)
{
    for (struct filter_kind *kind = filter_kinds; kind < filter_kinds + FILTER_KINDS; kind++) {
        void *found = NULL;
        if (atomic_compare_exchange_strong(&kind->manager, &found, filter->manager) ||
            found == filter->manager)
            return kind;
    }
    fatal("PyTorch's pools have more than %d kinds of filter", FILTER_KINDS);
}

static bool call_filter(const struct torch_filter *filter, CUstream *cu_stream)
{
    bool its_own = kind_of(filter)->call(filter, cu_stream);
    if (its_own && request.kind == DEFAULT_POOL)
        request.kind = PRIVATE_POOL;
    return its_own;
}

static void begin_pool(void *self, int8_t device, struct torch_pool_id pool,
                       struct torch_filter *filter)
{
    if (filter->manager && filter->call != call_filter) {
        kind_of(filter)->call = filter->call;
        filter->call = call_filter;
    }
    ORIGINAL(TORCH_BEGIN_POOL, begin_pool)(self, device, pool, filter);
    open_pools++;
}

static void end_pool(void *self, int8_t device, struct torch_pool_id pool)
{
    ORIGINAL(TORCH_END_POOL, end_pool)(self, device, pool);
    open_pools--;
}

/* Inductor's graph trees put a pool back into an earlier state. */
static struct torch_checkpoint_delta set_checkpoint(void *self, int8_t device, void *checkpoint)
{
    struct torch_checkpoint_delta delta =
        ORIGINAL(TORCH_SET_CHECKPOINT, set_checkpoint)(self, device, checkpoint);
    for (void **freed = delta.freed.begin; state.active && freed != delta.freed.end; freed++) {
        STATE_ENTER;
        tensors_remove_pooled((uintptr_t)*freed);
    }
    for (struct torch_data_ptr *made = delta.made.begin; made != delta.made.end; made++)
        made->deleter = free_tensor;
    return delta;
}

static struct torch_data_ptr allocate_with_address(void *self, size_t size, void *address)
{
    struct torch_data_ptr tensor =
        ORIGINAL(TORCH_ALLOCATE_WITH_ADDRESS, allocate_with_address)(self, size, address);
    tensor.deleter = wrapped(tensor.deleter);
    return tensor;
}

bool torch_allocator_wrap(void)
{
    static void *const wrappers[TORCH_METHODS] = {
        [TORCH_ALLOCATE] = allocate,
        [TORCH_RAW_DELETER] = raw_deleter,
        [TORCH_RAW_ALLOC] = raw_alloc,
        [TORCH_RAW_ALLOC_WITH_STREAM] = raw_alloc_with_stream,
        [TORCH_RAW_DELETE] = raw_delete,
        [TORCH_GET_BASE_ALLOCATION] = get_base_allocation,
        [TORCH_RECORD_STREAM] = record_stream,
        [TORCH_SHARE_IPC_HANDLE] = share_ipc_handle,
        [TORCH_EMPTY_CACHE] = empty_cache,
        [TORCH_BEGIN_POOL] = begin_pool,
        [TORCH_END_POOL] = end_pool,
        [TORCH_SET_CHECKPOINT] = set_checkpoint,
        [TORCH_ALLOCATE_WITH_ADDRESS] = allocate_with_address,
        [TORCH_ANNOTATE_MEMORY] = annotate_memory,
    };
    if (caching_deleter)
        return true;
    const char *uncached = getenv("PYTORCH_NO_CUDA_MEMORY_CACHING");
    if ((uncached && strcmp(uncached, "0") != 0) || !torch_methods_find(&parts))
        return false;
    table = calloc_or_die(TORCH_TABLE_HEAD + parts.slot_count, sizeof *table);
    memcpy(table, *parts.object - TORCH_TABLE_HEAD,
           (TORCH_TABLE_HEAD + parts.slot_count) * sizeof *table);
    table += TORCH_TABLE_HEAD;
    for (int method = 0; method < TORCH_METHODS; method++) {
        if (parts.slots[method])
            originals[method] = table[parts.slots[method]];
        if (parts.slots[method] && wrappers[method])
            table[parts.slots[method]] = wrappers[method];
    }
    caching_deleter = ORIGINAL(TORCH_RAW_DELETER, raw_deleter)(parts.object);
    *parts.object = table;
    state.pools_split = true;
    if (settings.checks & CHECKS_SCANNED)
        torch_layouts_start();
    return true;
}
