// Hundreds of launches are queued on four streams. Those before and after the guilty one, on its
// stream, run the same kernel on the same buffer.
// expect: kind=out-of-bounds access=write kernel=poke argument=0
// variant fault: size=1024 offset=1024 error=700
// variant slack: size=1000 offset=1000
#include "kernels.h"

static void run(bool bug)
{
    int *buffers[4];
    cudaStream_t streams[4];
    size_t size = variant("slack") ? 1000 : 1024;
    for (int i = 0; i < 4; i++) {
        streams[i] = new_stream();
        CHECK(cudaMalloc(&buffers[i], i == 1 ? size : 512)); // @alloc
        LAUNCH(poke, 1, 1, streams[i], buffers[i], 0);
    }
    for (cudaStream_t stream : streams)
        LAUNCH(dawdle, 1, 1, stream, 50);
    for (int step = 0; step < 60; step++) {
        for (int i = 0; i < 4; i++)
            LAUNCH(poke, 1, 1, streams[i], buffers[i], step);
        if (step == 30)
            LAUNCH(poke, 1, 1, streams[1], buffers[1], size / sizeof(int) - !bug); // @launch
    }
    EXPECT(fetch(buffers[3] + 59) == 1);
}
