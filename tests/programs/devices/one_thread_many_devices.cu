// One thread hands data round four devices, and a kernel on the last overruns its buffer.
// expect: kind=out-of-bounds access=write kernel=increment size=1000 offset=1000 device=3
// expect: on=sim env=SIMCUDA_DEVICES=4
// variant separate:
// variant peer_access:
#include "kernels.h"

enum { DEVICES = 4, COUNT = 250 };

static void run(bool bug)
{
    int *values[DEVICES];
    cudaStream_t streams[DEVICES];
    cudaEvent_t ready[DEVICES];
    for (int device = 0; device < DEVICES; device++) {
        CHECK(cudaSetDevice(device));
        streams[device] = new_stream();
        CHECK(cudaEventCreate(&ready[device]));
        CHECK(cudaMalloc(&values[device], 4 * COUNT)); // @alloc
        if (device && variant("peer_access"))
            CHECK(cudaDeviceEnablePeerAccess(device - 1, 0));
    }
    for (int device = 0; device < DEVICES; device++) {
        cudaStream_t stream = streams[device];
        int *own = values[device], count = COUNT + (bug && device == DEVICES - 1);
        CHECK(cudaSetDevice(device));
        if (device == 0) {
            LAUNCH(fill, 1, 256, stream, own, COUNT);
        } else {
            CHECK(cudaStreamWaitEvent(stream, ready[device - 1]));
            CHECK(cudaMemcpyAsync(own, values[device - 1], 4 * COUNT, cudaMemcpyDefault, stream));
        }
        LAUNCH(increment, 1, 256, stream, own, count); // @launch
        CHECK(cudaEventRecord(ready[device], stream));
    }
    EXPECT(fetch(values[DEVICES - 1] + 7) == 7 + DEVICES);
    for (int *buffer : values)
        CHECK(cudaFree(buffer));
}
