// A scatter with a bad slot damages only a canary. Nothing declares the type of the slots, as in a
// kernel that takes a struct or has no C++ name.
// expect: kind=out-of-bounds access=write kernel=scatter size=4000 argument=0 no_hint=threads
// expect: rerun=yes thread=19,0,0
// variant after: offset=4012 origin=index:0:19:1003
// variant before: offset=-4 origin=index:0:19:-1
// variant pinned: offset=4012 origin=index:0:19:1003
// variant packed: offset=4012 origin=index:0:19:1003 options=--max-overhead=0 guarded=0..
#include "program.h"

struct job {
    const long *slots;
    int *cache;
};

__global__ void scatter(job work)
{
    work.cache[work.slots[threadIdx.x]] = 1; // @site
}

static void run(bool bug)
{
    long *slots, host[32];
    int *cache;
    for (int i = 0; i < 32; i++)
        host[i] = 30 * i;
    host[19] = !bug ? 999 : variant("before") ? -1 : 1003;
    CHECK(cudaMalloc(&cache, 4000)); // @alloc
    CHECK(variant("pinned") ? cudaMallocHost(&slots, sizeof host)
                            : cudaMalloc(&slots, sizeof host));
    CHECK(cudaMemcpy(slots, host, sizeof host, cudaMemcpyDefault));
    LAUNCH(scatter, 1, 32, 0, job{slots, cache}); // @launch
    EXPECT(fetch(cache + 30) == 1);
}
