// Graphs of several sizes share a pool, so each one's tensors lie over the others' red zones.
// expect: on=sim optional=PyTorch aging=no kind=out-of-bounds access=write kernel=poke size=4000
// expect: offset=4000 argument=0 node=2 canary_only=1.. note="made in a graph"
// expect: rerun=yes block=0,0,0 thread=0,0,0
// variant shared:
// variant checkpoint:
#include "allocator.h"

static const c10::cuda::MempoolId_t pool_id = {1, 0};

// The output is given up at once, as vLLM does, and read later all the same.
static cudaGraphExec_t capture(cudaStream_t stream, int count, bool bug, int *result, int **output)
{
    in_pool pool(pool_id);
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    c10::DataPtr tensor = caching::get()->allocate(count * sizeof(int)); // @alloc
    LAUNCH(fill, count / 250, 250, stream, ints(tensor), count);
    LAUNCH(poke, 1, 1, stream, ints(tensor), count - !bug); // @capture
    tensor.clear();
    tensor = caching::get()->allocate(2 * count * sizeof(int));
    CHECK(cudaMemsetAsync(tensor.get(), 0, 2 * count * sizeof(int), stream));
    LAUNCH(fill, count / 125, 250, stream, ints(tensor), 2 * count);
    LAUNCH(peek, 1, 1, stream, result, ints(tensor), count);
    *output = ints(tensor);
    return instantiate(end_capture(stream));
}

static void restore_checkpoint(cudaStream_t stream)
{
    c10::DataPtr kept, dropped;
    auto make = [] {
        in_pool pool(pool_id);
        return caching::get()->allocate(500);
    };
    kept = make();
    auto checkpoint = caching::getCheckpointState(0, pool_id);
    dropped = make();
    LAUNCH(fill, 1, 125, stream, ints(dropped), 125);
    caching::CheckpointDelta delta = caching::setCheckpointPoolState(0, checkpoint);
    EXPECT(delta.ptrs_freed.size() == 2 && delta.dataptrs_allocd.size() == 1);
    EXPECT(delta.dataptrs_allocd[0].get_deleter() == caching::get()->raw_deleter());
    (void)kept.release_context();
    (void)dropped.release_context();
}

static void run(bool bug)
{
    caching::CUDAAllocator *allocator = start_torch();
    cudaStream_t stream = use_side_stream();
    c10::DataPtr result = allocator->allocate(sizeof(int)), late;
    cudaGraphExec_t graphs[3];
    int *outputs[3];
    for (int i = 0; i < 3; i++) {
        graphs[i] = capture(stream, 1500 - 500 * i, bug && i == 1, ints(result), &outputs[i]);
        if (variant("checkpoint"))
            restore_checkpoint(stream);
    }
    EXPECT(allocator->getDeviceStats(0).reserved_bytes[0].current == 4 * MiB);
    {
        in_pool pool(pool_id);
        late = allocator->allocate(100);
    }
    LAUNCH(fill, 1, 25, stream, ints(late), 25);
    for (int replay = 0; replay < 9; replay++) {
        int i = replay % 3, count = 1500 - 500 * i, values[3000];
        CHECK(cudaGraphLaunch(graphs[i], stream)); // @launch
        LAUNCH(increment, count / 125, 250, stream, outputs[i], 2 * count);
        EXPECT(fetch(ints(result)) == count);
        CHECK(cudaMemcpy(values, outputs[i], 2 * count * sizeof(int), cudaMemcpyDeviceToHost));
        for (int k = 0; k < 2 * count; k++)
            EXPECT(values[k] == k + 1);
    }
}
