// What PyTorch and the driver say of memory adds up, a limit holds, and a segment can be put away.
// expect: on=sim optional=PyTorch aging=no
// variant available:
// variant limit:
// variant pieces: guarded=0
#include "allocator.h"

static size_t free_bytes()
{
    size_t available, total;
    CHECK(cudaMemGetInfo(&available, &total));
    return available;
}

static size_t what_a_job_may_take()
{
    auto stats = caching::getDeviceStats(0);
    return free_bytes() + stats.reserved_bytes[0].current - stats.allocated_bytes[0].current;
}

static void run(bool)
{
    caching::CUDAAllocator *allocator = start_torch();
    use_side_stream();
    size_t at_first = free_bytes();
    if (variant("available")) {
        void *elsewhere;
        CHECK(cudaMalloc(&elsewhere, 4 * GiB));
        for (size_t size : {2 * GiB, 3 * GiB}) {
            allocator->allocate(size);
            CHECK(cudaDeviceSynchronize());
            size_t left = at_first - 4 * GiB, figure = what_a_job_may_take();
            EXPECT(figure <= left && figure > left - 64 * MiB);
        }
    } else if (variant("limit")) {
        allocator->setMemoryFraction(1.0 / 16, 0);
        std::vector<c10::DataPtr> small;
        for (int i = 0; i < 400; i++)
            small.push_back(allocator->allocate(4096));
        EXPECT(at_first - free_bytes() < 128 * MiB);
    } else {
        in_pool pool({0, 1});
        c10::DataPtr tensor = allocator->allocate(30 * MiB + 4096);
        size_t size;
        char *segment = (char *)allocator->getBaseAllocation(tensor.get(), &size);
        std::vector<char> host(25 * MiB);
        for (size_t at = 0; at < size; at += host.size())
            CHECK(cudaMemcpy(host.data(), segment + at, std::min(host.size(), size - at),
                             cudaMemcpyDeviceToHost));
    }
}
