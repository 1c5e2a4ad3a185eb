// When sizes keep changing, a buffer's canaries are written before it is even allocated. They must
// spare the contents of every buffer, and catch a write on either side.
// expect: kind=out-of-bounds access=write kernel=poke size=12340 argument=0 aging=no
// expect: modes=sync,fast guarded=1..
// variant after: offset=12340
// variant before: offset=-4
// variant packed: offset=12340 options=--max-overhead=0 guarded=0.. canary_only=2000..
#include "kernels.h"

__global__ void count_wrong(int *wrong, const int *values, int count)
{
    if (thread_index() < count && values[thread_index()] != thread_index())
        *wrong = 1;
}

static void run(bool bug)
{
    int *wrong, *values, *older = nullptr, older_count = 0;
    cudaStream_t stream = new_stream();
    CHECK(cudaMallocAsync(&wrong, sizeof *wrong, stream));
    CHECK(cudaMemsetAsync(wrong, 0, sizeof *wrong, stream));
    for (int i = 0; i < 2000; i++) {
        int count = 1 + i * 37 % 251 + (i % 50 ? 0 : 9000);
        CHECK(cudaMallocAsync(&values, count * sizeof *values, stream));
        LAUNCH(fill, count / 64 + 1, 64, stream, values, count);
        if (older) {
            LAUNCH(count_wrong, older_count / 64 + 1, 64, stream, wrong, older, older_count);
            CHECK(cudaFreeAsync(older, stream));
        }
        older = values, older_count = count;
    }
    EXPECT(fetch(wrong) == 0);

    CHECK(cudaMallocAsync(&values, 12340, stream)); // @alloc
    long index = variant("before") ? -bug : 3084 + bug;
    LAUNCH(poke, 1, 1, stream, values, index); // @launch
    CHECK(cudaStreamSynchronize(stream));
}
