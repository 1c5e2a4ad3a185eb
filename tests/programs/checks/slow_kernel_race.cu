// A race behind a kernel that runs long, or that once ran too long to be waited for.
// expect: modes=thorough,copied options=--checks=streams kind=stream-race access=read kernel=peek
// expect: size=1000 argument=1 offset=40 other=fill hint=wait
// variant long:
// variant once_too_long:
#include "kernels.h"

static void run(bool bug)
{
    int *values, *result;
    cudaStream_t producer = new_stream(), consumer = new_stream();
    CHECK(cudaMalloc(&result, sizeof *result));
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    if (variant("once_too_long") && bug) {
        LAUNCH(dawdle, 1, 1, producer, 11000);
        CHECK(cudaDeviceSynchronize());
    }
    LAUNCH(dawdle, 1, 1, producer, variant("long") ? 2500 : 200);
    LAUNCH(fill, 1, 250, producer, values, 250); // @other
    if (!bug)
        CHECK(cudaStreamSynchronize(producer));
    LAUNCH(peek, 1, 1, consumer, result, values, 10); // @launch
    EXPECT(fetch(result) == 10 || bug);
    CHECK(cudaDeviceSynchronize());
}
