// A copy or memset of 1,004 bytes meets a 1,000-byte buffer. It would stay inside the mapping.
// expect: kind=out-of-bounds access=write kernel=null size=1000 offset=1000 error=1
// variant in:
// variant out: access=read
// variant within:
// variant async:
// variant peer:
// variant batch:
// variant set:
// variant set_async:
#include "program.h"

static void run(bool bug)
{
    static char host[2000];
    char *small, *large;
    size_t size = bug ? 1004 : 1000;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&small, 1000)); // @alloc
    CHECK(cudaMalloc(&large, 2000));
    if (variant("in"))
        CHECK(cudaMemcpy(small, host, size, cudaMemcpyHostToDevice)); // @call:in
    if (variant("out"))
        CHECK(cudaMemcpy(host, small, size, cudaMemcpyDeviceToHost)); // @call:out
    if (variant("within"))
        CHECK(cudaMemcpy(small, large, size, cudaMemcpyDeviceToDevice)); // @call:within
    if (variant("async"))
        CHECK(cudaMemcpyAsync(small, host, size, cudaMemcpyDefault, stream)); // @call:async
    if (variant("peer"))
        CHECK(cudaMemcpyPeer(small, 0, large, 0, size)); // @call:peer
    if (variant("batch")) {
        void *to[] = {large + 1500, small};
        const void *from[] = {large, large};
        size_t sizes[] = {100, size}, first = 0;
        cudaMemcpyAttributes order = {};
        order.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
        CHECK(cudaMemcpyBatchAsync(to, from, sizes, 2, &order, &first, 1, stream)); // @call:batch
    }
    if (variant("set"))
        CHECK(cudaMemset(small, 0, size)); // @call:set
    if (variant("set_async"))
        CHECK(cudaMemsetAsync(small, 0, size, stream)); // @call:set_async
    CHECK(cudaDeviceSynchronize());
}
