// A second process opens a tensor through PyTorch's own handle.
// expect: on=sim optional=PyTorch aging=no
// variant guarded:
// variant pooled: guarded=0.. canary_only=2
#include "allocator.h"

#include <optional>

struct message {
    ptrdiff_t offset;
    size_t length;
    char handle[128];
};

static void borrow(int from)
{
    message sent;
    EXPECT(read(from, &sent, sizeof sent) == sizeof sent);
    auto base = start_torch()->getIpcDevPtr(std::string(sent.handle, sent.length));
    int *values = (int *)((char *)base.get() + sent.offset);
    LAUNCH(increment, 1, 250, 0, values, 250);
    EXPECT(fetch(values + 249) == 250);
    base.reset();
    exit(0);
}

static void run(bool)
{
    int channel[2];
    CHECK(pipe(channel));
    pid_t child = fork();
    close(channel[child == 0]);
    if (child == 0)
        borrow(channel[0]);
    caching::CUDAAllocator *allocator = start_torch();
    std::optional<in_pool> pool;
    if (variant("pooled"))
        pool.emplace(c10::cuda::MempoolId_t{0, 1});
    c10::DataPtr first = allocator->allocate(1000), tensor = allocator->allocate(1000);
    LAUNCH(fill, 1, 250, 0, ints(tensor), 250);
    CHECK(cudaDeviceSynchronize());
    caching::ShareableHandle shared = allocator->shareIpcHandle(tensor.get());
    message sent = {shared.offset, shared.handle.size(), {}};
    shared.handle.copy(sent.handle, sizeof sent.handle);
    EXPECT(write(channel[1], &sent, sizeof sent) == sizeof sent);
    EXPECT(child_succeeded(child));
    EXPECT(fetch(ints(tensor) + 7) == 8);
}
