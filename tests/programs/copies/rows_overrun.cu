// A 2D or 3D copy or memset has one row or one layer too many.
// expect: kind=out-of-bounds access=write kernel=null size=1000 offset=1000 error=1
// variant 2d:
// variant 2d_async:
// variant 3d:
// variant set:
#include "program.h"

static void run(bool bug)
{
    static char host[2000];
    const cudaMemcpyKind in = cudaMemcpyHostToDevice;
    char *image;
    size_t rows = bug ? 11 : 10;
    CHECK(cudaMalloc(&image, 1000)); // @alloc
    if (variant("2d"))
        CHECK(cudaMemcpy2D(image, 100, host, 80, 80, rows, in)); // @call:2d
    if (variant("2d_async"))
        CHECK(cudaMemcpy2DAsync(image, 100, host, 80, 80, rows, in, 0)); // @call:2d_async
    if (variant("3d")) {
        cudaMemcpy3DParms copy = {};
        copy.srcPtr = {host, 20, 20, 5};
        copy.dstPtr = {image, 20, 20, 5};
        copy.extent = {20, 5, rows};
        copy.kind = in;
        CHECK(cudaMemcpy3D(&copy)); // @call:3d
    }
    if (variant("set"))
        CHECK(cudaMemset2D(image, 100, 0, 80, rows)); // @call:set
    CHECK(cudaDeviceSynchronize());
}
