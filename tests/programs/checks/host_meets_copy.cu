// The host uses a copy's pinned memory before it has waited for the copy.
// expect: modes=thorough,copied options=--checks=streams kind=stream-race size=40000 offset=20000
// expect: other=host hint=result text="used byte 20,000 of a copy's 40,000-byte target"
// variant target:
// variant two_targets:
// variant flag:
// variant other_half: text="used byte 8,000 of a copy's 20,000-byte target"
// variant source: offset=20000..20600 hint=refill text="the host's write"
#include "kernels.h"

enum { COUNT = 10000 };

static void run(bool bug)
{
    int *device, *host, *second;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&device, 4 * COUNT));
    CHECK(cudaMallocHost(&second, 4 * COUNT));
    CHECK(cudaMallocHost(&host, 4 * COUNT)); // @alloc
    memset(host, 0, 4 * COUNT);
    memset(second, 0, 4 * COUNT);
    LAUNCH(fill, 10, 1000, stream, device, COUNT);

    bool is_source = variant("source");
    int first = variant("other_half") ? 3000 : 0, *to = is_source ? device : host + first;
    size_t bytes = first ? 2 * COUNT : 4 * COUNT;
    const int *from = is_source ? host : device + first;
    CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream)); // @call
    if (variant("two_targets"))
        CHECK(cudaMemcpyAsync(second, device, 4 * COUNT, cudaMemcpyDefault, stream));
    if (first)
        host[first - 1] = host[first + COUNT / 2] = 1;
    if (!bug && variant("flag")) {
        CHECK(cudaMemcpyAsync(second, device + 1, 4, cudaMemcpyDefault, stream));
        while (!__atomic_load_n(second, __ATOMIC_ACQUIRE))
            continue;
    } else if (!bug) {
        CHECK(cudaStreamSynchronize(stream));
    }
    for (int i = COUNT / 2; is_source && i < COUNT; i++)
        ((volatile int *)host)[i] = i;    // @other:source
    EXPECT(host[COUNT / 2] == COUNT / 2); // @other
    CHECK(cudaDeviceSynchronize());
}
