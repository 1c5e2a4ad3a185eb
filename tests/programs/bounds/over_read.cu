// The last thread reads one element past a 1 MiB buffer.
// expect: kind=out-of-bounds access=read kernel=blur size=1048576 offset=1048576 argument=0
// expect: error=700 block=1023,0,0 thread=255,0,0 dump.precision=byte no_hint=threads,wrap,index
// expect: "dump.text=in\[i\] \+ in\[i \+ 1\]"
// expect: no_emulator="its emulated kernel outlasts the wait of sync mode"
#include "program.h"

__global__ void blur(const float *in, float *out, int count)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        out[i] = in[i] + in[i + 1]; // @site
}

static void run(bool bug)
{
    const int count = 262144;
    float *in, *out;
    CHECK(cudaMalloc(&in, count * sizeof(float))); // @alloc
    CHECK(cudaMalloc(&out, count * sizeof(float)));
    CHECK(cudaMemset(in, 0, count * sizeof(float)));
    LAUNCH(blur, count / 256, 256, 0, in, out, bug ? count : count - 1); // @launch
    EXPECT(fetch(out + count - 2) == 0);
}
