// A kernel is given memory from malloc.
// expect: kind=host-pointer access=write kernel=poke error=700
#include "kernels.h"

static void run(bool bug)
{
    int *device, *host = (int *)calloc(16, sizeof(int));
    CHECK(cudaMalloc(&device, 64));
    LAUNCH(poke, 1, 1, 0, bug ? host : device, 3); // @launch
    EXPECT(fetch(device + 3) == 1);
    free(host);
}
