// Pinned memory is given to the device's free.
// expect: kind=invalid-free kernel=null size=4096 error=1
#include "program.h"

static void run(bool bug)
{
    char *bytes;
    CHECK(cudaMallocHost(&bytes, 4096));                // @alloc
    CHECK(bug ? cudaFree(bytes) : cudaFreeHost(bytes)); // @call
}
