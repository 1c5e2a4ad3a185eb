// An overrun by a launch that is hard to run again. tests/cli/test_cli_explain.py uses these too.
// expect: kind=out-of-bounds access=write kernel=look_up size=1000 offset=1000 argument=0 on=sim
// expect: modes=sync aging=no
// variant slow: origin=index:1:0:250 rerun=yes
// variant large: rerun=no text="did not go wrong in the same place"
// variant managed: rerun=no text="did not go wrong in the same place"
// variant huge: rerun=no text="no room for copies" env=SIMCUDA_MEMORY_MIB=5500
#include "program.h"

__global__ void look_up(int *values, const int *index, int milliseconds)
{
    device_pause(milliseconds);
    values[*index] = 1;
}

static void run(bool bug)
{
    int *values, *indices, index = bug ? 250 : 249;
    size_t size = variant("large") ? 65 * MiB : variant("huge") ? 5 * GiB : sizeof index;
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    CHECK(variant("managed") ? cudaMallocManaged(&indices, size) : cudaMalloc(&indices, size));
    setenv("CUDA_VISIBLE_DEVICES", "7", 1);
    setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1);
    int *last = indices + size / sizeof index - 1;
    CHECK(cudaMemcpy(last, &index, sizeof index, cudaMemcpyDefault));
    LAUNCH(look_up, 1, 1, 0, values, last, variant("slow") ? 500 : 0); // @launch
    CHECK(cudaDeviceSynchronize());
}
