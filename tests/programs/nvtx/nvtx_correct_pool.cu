// What an annotated pool may do without a report.
// variant own_bytes:
// variant neighbours:
// variant empty_region:
// variant heap_ends:
// variant in_flight:
// variant capture: note="during a stream capture"
// variant nested: note="another heap overlaps"
// variant layout: note="not a sub-allocator"
// variant permissions: note="permissions were not checked"
#include "annotations.h"
#include "graphs/graph.h"
#include "streams/waiting.h"

static nvtxMemHeapHandle_t heap;

static void use(int *values, long index)
{
    LAUNCH(poke, 1, 1, 0, values, index);
    EXPECT(fetch(values + index) == 1);
}

// It clears itself whole, and keeps data of its own beside a region.
static void own_bytes(int *pool)
{
    add_region(heap, pool, 400);
    CHECK(cudaMemset(pool, 7, MiB));
    add_region(heap, pool + 1024, 400);
    use(pool + 1024, 99);
    EXPECT(fetch(pool + 100) == 0x07070707 && fetch(pool + 1124) == 0x07070707);
    remove_region(pool + 1024);
    EXPECT(fetch(pool + 1023) == 0x07070707 && fetch(pool + 1124) == 0x07070707);
}

static void neighbours(int *pool)
{
    add_region(heap, pool, 400);
    add_region(heap, pool + 100, 400);
    CHECK(cudaMemset(pool, 0, 800));
    LAUNCH(increment, 1, 200, 0, pool, 200);
    EXPECT(fetch(pool + 199) == 1);
}

static void empty_region(int *pool)
{
    add_region(heap, pool, 0);
    add_region(heap, pool, 400);
    remove_region(pool);
    use(pool, 99);
    resize_region(pool, 0);
    resize_region(pool, 800);
    use(pool, 199);
}

static void heap_ends(int *pool)
{
    add_region(heap, pool, 400);
    nvtxMemHeapUnregister(domain(), heap);
    use(pool, 100);
    for (int round = 0; round < 8; round++) {
        int *small;
        CHECK(cudaMallocAsync(&small, 1024, 0));
        use(small, 100);
        add_region(add_heap(small, 1024), small, 400);
        CHECK(cudaFreeAsync(small, 0));
    }
}

__global__ void poke_later(const volatile int *flag, int *values)
{
    await(flag, 1);
    *values = 1;
}

// A stream-ordered pool takes a region back while the kernel that uses it is still queued.
static void in_flight(int *pool)
{
    cudaStream_t stream = new_stream(), other = new_stream();
    int *counter = new_counter(other);
    volatile int *flag = new_flag();
    add_region(heap, pool, 400);
    LAUNCH(poke_later, 1, 1, stream, flag, pool);
    remove_region(pool);
    LAUNCH(increment, 1, 1, other, counter, 1);
    CHECK(cudaStreamSynchronize(other));
    *flag = 1;
    EXPECT(fetch(counter) == 1);
}

static void capture(int *pool)
{
    cudaStream_t stream = new_stream();
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    add_region(heap, pool, 400);
    LAUNCH(poke, 1, 1, stream, pool, 99);
    remove_region(pool);
    CHECK(cudaGraphLaunch(instantiate(end_capture(stream)), stream));
    EXPECT(fetch(pool + 99) == 1);
}

static void nested(int *pool)
{
    add_region(heap, pool, 4096);
    add_region(add_heap(pool, 4096), pool, 400);
    remove_region(pool);
    use(pool, 0);
}

static void layout(int *pool)
{
    nvtxMemHeapUnregister(domain(), heap);
    nvtxMemVirtualRangeDesc_t range = {MiB, pool};
    nvtxMemHeapDesc_t description = heap_of(&range);
    description.usage = NVTX_MEM_HEAP_USAGE_TYPE_LAYOUT;
    add_region(nvtxMemHeapRegister(domain(), &description), pool, 400);
    use(pool, 100);
}

static void permissions(int *pool)
{
    add_region(heap, pool, 400);
    nvtxMemPermissionsAssignRegionDesc_t right = {NVTX_MEM_PERMISSIONS_REGION_FLAGS_READ |
                                                      NVTX_MEM_PERMISSIONS_REGION_FLAGS_WRITE,
                                                  NVTX_MEM_REGION_REF_TYPE_POINTER,
                                                  {pool}};
    auto batch = describe<nvtxMemPermissionsAssignBatch_t>();
    batch.regionCount = 1;
    batch.regionElementSize = sizeof right;
    batch.regionElements = &right;
    nvtxMemPermissionsAssign(domain(), &batch);
    use(pool, 99);
}

static void run(bool)
{
    const struct {
        const char *name;
        void (*run)(int *pool);
    } cases[] = {
        {"own_bytes", own_bytes}, {"neighbours", neighbours}, {"empty_region", empty_region},
        {"heap_ends", heap_ends}, {"in_flight", in_flight},   {"capture", capture},
        {"nested", nested},       {"layout", layout},         {"permissions", permissions}};
    int ran = 0;
    for (const auto &each : cases) {
        if (variant(each.name)) {
            each.run(new_pool(&heap));
            ran++;
        }
    }
    EXPECT(ran == 1);
}
