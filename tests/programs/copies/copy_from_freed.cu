// A result is copied back after its buffer was freed.
// expect: kind=use-after-free access=read kernel=null size=1000 offset=0 error=1
#include "program.h"

static void run(bool bug)
{
    char host[1000], *result;
    CHECK(cudaMalloc(&result, sizeof host)); // @alloc
    if (bug)
        CHECK(cudaFree(result));                                          // @free
    CHECK(cudaMemcpy(host, result, sizeof host, cudaMemcpyDeviceToHost)); // @call
}
