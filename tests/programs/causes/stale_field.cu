// A struct that is used again still points to the indices, which its next kernel never touches.
// expect: kind=out-of-bounds access=read kernel=look_up size=4096 offset=4096 argument=1 error=700
// expect: origin=index:2:0:1024
// expect: writer=2:choose:true text="(?s)perhaps passed to kernel clear.*before that, passed to"
#include "kernels.h"

struct batch {
    int *buffers[4];
    int count;
};

__global__ void choose(int *index, int value)
{
    *index = value;
}

__global__ void clear(batch work)
{
    for (int i = 0; i < work.count; i++)
        *work.buffers[i] = 0;
}

__global__ void look_up(int *out, const int *values, const int *index)
{
    *out = values[*index]; // @site
}

static void run(bool bug)
{
    int *out, *values, *index;
    CHECK(cudaMalloc(&out, sizeof *out));
    CHECK(cudaMalloc(&values, 4096)); // @alloc
    CHECK(cudaMalloc(&index, sizeof *index));
    LAUNCH(fill, 4, 256, 0, values, 1024);
    LAUNCH(choose, 1, 1, 0, index, bug ? 1024 : 1023); // @writer
    LAUNCH(clear, 1, 1, 0, batch{{out, index}, 1});
    LAUNCH(look_up, 1, 1, 0, out, values, index); // @launch
    EXPECT(fetch(out) == 1023);
}
