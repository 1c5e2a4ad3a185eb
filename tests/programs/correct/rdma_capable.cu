// A buffer can be given to a network card, on a device that supports it.
// expect: on=sim
#include "program.h"

static void run(bool)
{
    void *buffer;
    int capable = 0;
    CHECK(cudaMalloc(&buffer, MiB));
    CHECK(cuPointerGetAttribute(&capable, CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE,
                                (CUdeviceptr)buffer));
    EXPECT(capable);
}
