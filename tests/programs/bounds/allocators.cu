// One element past a buffer from each of the other allocation calls.
// expect: kind=out-of-bounds access=write kernel=poke size=2048 offset=2048 argument=0 error=700
// variant pitched:
// variant async:
// variant pool:
// variant pinned:
// variant mapped:
#include "kernels.h"

static void run(bool bug)
{
    int *values = nullptr;
    cudaStream_t stream = new_stream();
    if (variant("pitched")) {
        size_t pitch;
        CHECK(cudaMallocPitch(&values, &pitch, 500, 4)); // @alloc:pitched
        EXPECT(pitch == 512);
    } else if (variant("async")) {
        CHECK(cudaMallocAsync(&values, 2048, stream)); // @alloc:async
    } else if (variant("pool")) {
        cudaMemPool_t pool;
        cudaMemPoolProps properties = {};
        properties.allocType = cudaMemAllocationTypePinned;
        properties.location.type = cudaMemLocationTypeDevice;
        CHECK(cudaMemPoolCreate(&pool, &properties));
        CHECK(cudaMallocFromPoolAsync(&values, 2048, pool, stream)); // @alloc:pool
    } else if (variant("pinned")) {
        CHECK(cudaMallocHost(&values, 2048)); // @alloc:pinned
    } else {
        CHECK(cudaHostAlloc(&values, 2048, cudaHostAllocMapped)); // @alloc:mapped
    }
    LAUNCH(poke, 1, 1, stream, values, bug ? 512 : 511); // @launch
    CHECK(cudaStreamSynchronize(stream));
    int last;
    CHECK(cudaMemcpy(&last, values + 511, sizeof last, cudaMemcpyDefault));
    EXPECT(last == 1);
}
