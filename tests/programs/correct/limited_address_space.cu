// Under `ulimit -v` the program can still use most of its address space, and has guards.
// expect: note="ulimit -v" sanitizers=no aging=no
// expect: no_emulator="qemu-user ignores RLIMIT_AS"
#include "kernels.h"

#include <sys/mman.h>
#include <sys/resource.h>

static void run(bool)
{
    /* Just over a power of two, which an arena that halves until it fits would take whole. */
    const rlimit limit = {560 * GiB, 560 * GiB};
    CHECK(setrlimit(RLIMIT_AS, &limit));
    int *values;
    CHECK(cudaMalloc(&values, 128));
    for (int i = 0; i < 300; i++) {
        void *pinned;
        CHECK(cudaMallocHost(&pinned, 64));
        CHECK(cudaFreeHost(pinned));
    }
    LAUNCH(fill, 1, 32, 0, values, 32);
    EXPECT(fetch(values + 31) == 31);
    for (int i = 0; i < 45; i++)
        EXPECT(mmap(nullptr, 10 * GiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
               MAP_FAILED);
}
