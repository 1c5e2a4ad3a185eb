// A graph lays its tensor over the red zone of one that has been freed, and is replayed in another
// stream while the last check of that red zone is still queued.
// expect: on=sim optional=PyTorch aging=no modes=sync,fast guarded=0..
#include "allocator.h"

static void CUDART_CB hold(void *flag)
{
    while (!__atomic_load_n((int *)flag, __ATOMIC_ACQUIRE))
        usleep(1000);
}

static void run(bool)
{
    caching::CUDAAllocator *allocator = start_torch();
    cudaStream_t side = use_side_stream(), other = new_stream();
    in_pool pool({1, 0});
    c10::DataPtr input = allocator->allocate(1000);
    int *place = ints(input), released = 0, values[1000];
    LAUNCH(fill, 1, 250, side, place, 250);
    CHECK(cudaStreamSynchronize(side));
    CHECK(cudaLaunchHostFunc(side, hold, &released));
    LAUNCH(dawdle, 1, 1, side, 0);
    input.clear();

    CHECK(cudaStreamBeginCapture(side, cudaStreamCaptureModeGlobal));
    c10::DataPtr output = allocator->allocate(sizeof values);
    EXPECT(ints(output) == place);
    LAUNCH(fill, 4, 250, side, place, 1000);
    CHECK(cudaGraphLaunch(instantiate(end_capture(side)), other));
    CHECK(cudaStreamSynchronize(other));
    __atomic_store_n(&released, 1, __ATOMIC_RELEASE);
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaMemcpy(values, place, sizeof values, cudaMemcpyDeviceToHost));
    for (int i = 0; i < 1000; i++)
        EXPECT(values[i] == i);
}
