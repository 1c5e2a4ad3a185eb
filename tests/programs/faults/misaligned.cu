// An int is read from an odd address.
// expect: kind=misaligned kernel=read_int error=716
#include "program.h"

__global__ void read_int(int *result, const char *bytes, int offset)
{
    *result = *(const int *)(bytes + offset); // @site
}

static void run(bool bug)
{
    int *result;
    char *bytes;
    CHECK(cudaMalloc(&result, sizeof(int)));
    CHECK(cudaMalloc(&bytes, 64));
    CHECK(cudaMemset(bytes, 0, 64));
    LAUNCH(read_int, 1, 1, 0, result, bytes, bug ? 1 : 4); // @launch
    EXPECT(fetch(result) == 0);
}
