// The fault queue has a record, but the GPU carries on. The fault that was announced is withdrawn.
// expect: on=sim
#include "kernels.h"

#include <dlfcn.h>

/* The start of the request that makes the queue, as the simulated driver reads it. */
static struct {
    unsigned char *records;
    uint64_t count;
    uint32_t *control;
} queue;

extern "C" __attribute__((visibility("default"))) int ioctl(int file, unsigned long request,
                                                            void *argument)
{
    if (request == 56)
        memcpy(&queue, argument, sizeof queue);
    return ((decltype(ioctl) *)dlsym(RTLD_NEXT, "ioctl"))(file, request, argument);
}

static void run(bool)
{
    int *values;
    CHECK(cudaMalloc(&values, 1024));
    if (queue.records) {
        queue.records[0] = 6; /* a fatal fault, in page 0 */
        __atomic_store_n(&queue.control[3], 1, __ATOMIC_RELEASE);
    }
    CHECK(cudaDeviceSynchronize());
    LAUNCH(poke, 1, 1, 0, values, 255);
    EXPECT(fetch(values + 255) == 1);
}
