// Two ranks, each on its own device, run a collective as NCCL does: the kernel waits for the work
// that both hosts post after their launches return.
// expect: on=sim aging=no
#include "waiting.h"

#include <sys/mman.h>

__global__ void ncclDevKernel_AllReduce(const volatile int *posted, int round)
{
    await(&posted[0], round);
    await(&posted[1], round);
}

static void run(bool)
{
    void *page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    volatile int *posted = (int *)page;
    pid_t child = fork();
    int rank = child == 0;
    CHECK(cudaSetDevice(rank));
    CHECK(cudaHostRegister(page, 4096, cudaHostRegisterMapped));
    cudaStream_t stream = new_stream();
    int *counter = new_counter(stream);
    for (int round = 1; round <= 10; round++) {
        double start = seconds();
        LAUNCH(ncclDevKernel_AllReduce, 1, 1, stream, posted, round);
        LAUNCH(increment, 1, 1, stream, counter, 1);
        EXPECT(seconds() - start < NO_TIME_OUT);
        posted[rank] = round;
        EXPECT(fetch(counter) == round);
    }
    if (rank == 1)
        exit(0);
    EXPECT(child_succeeded(child));
}
