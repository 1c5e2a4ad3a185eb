// A kernel on device 1 is given device 0's buffer. The twins enable peer access.
// expect: kind=wrong-device access=write kernel=poke size=4096 argument=0 device=0 error=700
// expect: on=sim hint=peer "text=(?s)(?=.*device 0)(?=.*device 1)"
// variant enabled_before:
// variant enabled_after:
// variant disabled_again:
#include "kernels.h"

static void run(bool bug)
{
    int *values;
    CHECK(cudaSetDevice(0));
    CHECK(cudaSetDevice(1));
    if ((variant("enabled_before") && !bug) || variant("disabled_again"))
        CHECK(cudaDeviceEnablePeerAccess(0, 0));
    CHECK(cudaSetDevice(0));
    CHECK(cudaMalloc(&values, 4096)); // @alloc
    CHECK(cudaSetDevice(1));
    if (variant("enabled_after") && !bug)
        CHECK(cudaDeviceEnablePeerAccess(0, 0));
    if (variant("disabled_again") && bug)
        CHECK(cudaDeviceDisablePeerAccess(0));
    LAUNCH(poke, 1, 1, 0, values, 5); // @launch
    EXPECT(fetch(values + 5) == 1);
}
