// A use after a stream-ordered free: the first of its kind, or one among thousands.
// expect: kind=use-after-free access=write kernel=poke size=4096 offset=40 argument=0 error=700
// variant 0:
// variant 2000:
#include "kernels.h"

static void run(bool bug)
{
    int *stale, *fresh;
    cudaStream_t stream = new_stream();
    for (int i = atoi(program_variant); i > 0; i--) {
        CHECK(cudaMallocAsync(&fresh, 512, stream));
        CHECK(cudaFreeAsync(fresh, stream));
    }
    CHECK(cudaMallocAsync(&stale, 4096, stream)); // @alloc
    LAUNCH(fill, 1, 32, stream, stale, 32);
    CHECK(cudaFreeAsync(stale, stream)); // @free
    CHECK(cudaMallocAsync(&fresh, 4096, stream));
    CHECK(cudaStreamSynchronize(stream));
    LAUNCH(poke, 1, 1, stream, bug ? stale : fresh, 10); // @launch
    EXPECT(fetch(fresh + 10) == 1);
}
