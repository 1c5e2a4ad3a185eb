// A pointer into the middle of a buffer is freed.
// expect: kind=invalid-free kernel=null size=4096 offset=256 error=1
#include "program.h"

static void run(bool bug)
{
    char *bytes;
    CHECK(cudaMalloc(&bytes, 4096));            // @alloc
    CHECK(cudaFree(bug ? bytes + 256 : bytes)); // @call
}
