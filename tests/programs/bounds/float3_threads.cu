// N float3 values are indexed by 3N threads, and the copy back is the first call that is checked.
// expect: kind=out-of-bounds access=write kernel=place argument=0 error=700 error_at=any
// variant 100: size=1200 offset=1200..3599
// variant 37000: size=444000 offset=444000..1331999 alone=yes
#include "program.h"

__global__ void place(float3 *points, int count)
{
    if (thread_index() < count)
        points[thread_index()] = float3{1, 2, 3}; // @site
}

static void run(bool bug)
{
    int count = atoi(program_variant), threads = bug ? 3 * count : count;
    static float3 host[37000];
    float3 *points;
    CHECK(cudaMalloc(&points, count * sizeof(float3)));   // @alloc
    START(place, threads / 100, 100, 0, points, threads); // @launch
    CHECK(cudaMemcpy(host, points, count * sizeof(float3), cudaMemcpyDeviceToHost));
    EXPECT(host[count - 1].z == 3);
}
