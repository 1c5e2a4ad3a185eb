// Managed memory is not guarded, but a fault beside it names it.
// expect: kind=out-of-bounds access=write kernel=poke size=2097152 offset=2097152 argument=0
// expect: error=700 on=sim guarded=0 unguarded=1
#include "kernels.h"

static void run(bool bug)
{
    int *values, count = 2 * MiB / sizeof(int);
    CHECK(cudaMallocManaged(&values, 2 * MiB));             // @alloc
    LAUNCH(poke, 1, 1, 0, values, bug ? count : count - 1); // @launch
    CHECK(cudaDeviceSynchronize());
    EXPECT(values[count - 1] == 1);
    CHECK(cudaFree(values));
}
