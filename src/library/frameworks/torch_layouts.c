/* Learns the dtype and shape of each tensor that PyTorch makes, which its allocator is not told.
 *
 * Its CUDA library makes them all through three calls, which are redirected. Their mangled names
 * prove their parameters. */
#include "frameworks/torch_layouts.h"

#include "base/fatal.h"
#include "base/loaded.h"
#include "base/platform.h"
#include "driver/driver.h"

#include <dlfcn.h>
#include <string.h>

struct numbers { /* c10::IntArrayRef */
    const int64_t *values;
    size_t count;
};

struct body { /* how a c10::TensorImpl begins */
    void *methods;
    uint64_t references;
    void *storage;
};

/* An at::TensorBase is only the first, but is returned through memory, as this is. */
struct tensor {
    struct body *body;
    void *unused[2];
};

static struct tensor (*empty)(struct numbers shape, void *allocator, uint64_t keys, uint8_t dtype,
                              uint16_t format);
static struct tensor (*empty_strided)(struct numbers shape, struct numbers strides, void *allocator,
                                      uint64_t keys, uint8_t dtype);
static void (*resize)(void *storage, size_t size);

/* In detour.S. They put the address for the result first, and jump to their bodies. */
void torch_empty(void);
void torch_empty_strided(void);
extern void *torch_empty_body, *torch_empty_strided_body;

/* By c10::ScalarType. */
static const struct {
    char name[15];
    uint8_t size;
} dtypes[] = {
    {"uint8", 1},           {"int8", 1},
    {"int16", 2},           {"int32", 4},
    {"int64", 8},           {"float16", 2},
    {"float32", 4},         {"float64", 8},
    {"complex32", 4},       {"complex64", 8},
    {"complex128", 16},     {"bool", 1},
    [15] = {"bfloat16", 2}, [23] = {"float8_e5m2", 1},
    {"float8_e4m3fn", 1},
};

/* An exception can leave it set, so it holds only for its size. */
static THREAD_LOCAL struct record_view making;
static THREAD_LOCAL uint64_t making_bytes;

/* The latest storages, each with its dtype in the low byte, for when one grows. */
static _Atomic uint64_t storages[4096];

static _Atomic uint64_t *entry_of(const void *storage)
{
    return &storages[hash_mix(0, (uintptr_t)storage) % LENGTH(storages)];
}

static bool is_known(uint8_t dtype)
{
    return dtype < LENGTH(dtypes) && dtypes[dtype].size;
}

static void flatten(void)
{
    making.rank = making.strides[0] = 1;
    making.shape[0] = making_bytes / most(making.item_size, 1);
}

/* With no strides, the last axis is the innermost. */
static void offer(uint8_t dtype, struct numbers shape, const int64_t *strides)
{
    making_bytes = 0;
    if (!is_known(dtype))
        return;
    uint64_t elements = 1, last = 0;
    making = (struct record_view){.item_size = dtypes[dtype].size, .rank = shape.count};
    memcpy(making.dtype, dtypes[dtype].name, sizeof dtypes->name);
    for (size_t axis = shape.count; axis-- > 0; elements *= shape.values[axis]) {
        uint64_t stride = strides ? (uint64_t)strides[axis] : elements;
        making.shape[axis % RECORD_VIEW_RANK] = shape.values[axis];
        making.strides[axis % RECORD_VIEW_RANK] = stride;
        last += (shape.values[axis] - 1) * stride;
    }
    making_bytes = elements ? (last + 1) * making.item_size : 0;
    if (shape.count > RECORD_VIEW_RANK)
        flatten();
}

static void *made(struct body **result, struct tensor tensor, uint8_t dtype)
{
    making_bytes = 0;
    *entry_of(tensor.body->storage) = (uintptr_t)tensor.body->storage << 8 | dtype;
    *result = tensor.body;
    return result;
}

/* Its strides are known only in the usual format, which is 0 or left out. */
static void *make_empty(struct body **result, struct numbers shape, void *allocator, uint64_t keys,
                        uint8_t dtype, uint16_t format)
{
    offer(dtype, shape, NULL);
    if (format >> 8 && format & 0xff)
        flatten();
    return made(result, empty(shape, allocator, keys, dtype, format), dtype);
}

static void *make_empty_strided(struct body **result, struct numbers shape, struct numbers strides,
                                void *allocator, uint64_t keys, uint8_t dtype)
{
    if (strides.count == shape.count)
        offer(dtype, shape, strides.values);
    return made(result, empty_strided(shape, strides, allocator, keys, dtype), dtype);
}

static void resize_storage(void *storage, size_t size)
{
    uint64_t entry = *entry_of(storage);
    uint8_t dtype = entry & 0xff;
    if (entry >> 8 == (uintptr_t)storage && is_known(dtype))
        offer(dtype, (struct numbers){&(int64_t){(int64_t)(size / dtypes[dtype].size)}, 1}, NULL);
    resize(storage, size);
    making_bytes = 0;
}

void torch_layouts_start(void)
{
    static const struct {
        const char *name;
        void *wrapper, **original;
    } calls[] = {
        {"_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_"
         "10ScalarTypeESt8optionalINS1_12MemoryFormatEE",
         torch_empty, (void **)&empty},
        {"_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_"
         "14DispatchKeySetENS1_10ScalarTypeE",
         torch_empty_strided, (void **)&empty_strided},
        {"_ZN2at6native17resize_bytes_cudaEPN3c1011StorageImplEm", resize_storage,
         (void **)&resize},
    };
    torch_empty_body = make_empty;
    torch_empty_strided_body = make_empty_strided;
    struct link_map *map;
    void *library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
    for (size_t i = 0; library && !dlinfo(library, RTLD_DI_LINKMAP, &map) && i < LENGTH(calls);
         i++) {
        *calls[i].original = driver_dlsym(library, calls[i].name);
        if (*calls[i].original)
            loaded_redirect(map, calls[i].name, calls[i].wrapper);
    }
    dlerror();
}

struct record_view *torch_layouts_take(uint64_t size)
{
    struct record_view *layout = size == making_bytes ? calloc_or_die(1, sizeof *layout) : NULL;
    if (layout)
        *layout = making;
    making_bytes = 0;
    return layout;
}
