/* The benchmark's threads, each with its own stream, that allocate mixed sizes and launch. */
#include "worker.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    THREADS = 16,
    LIVE_PER_THREAD = 8,
    LAUNCHES_PER_STEP = 100, /* by each thread */
    LEAST_SIZE = 256,
    DOUBLINGS = 14,        /* so the sizes stay under 4 MiB */
    POOL_SIZE = 256 << 20, /* well above what all threads hold at once */
};

static CUcontext context;
static pthread_barrier_t barrier;
static long launches;

/* Each doubling is as likely as any other. */
static size_t random_size(unsigned *seed)
{
    size_t least = (size_t)LEAST_SIZE << rand_r(seed) % DOUBLINGS;
    return (least + (size_t)rand_r(seed) % least) / sizeof(uint32_t) * sizeof(uint32_t);
}

static void *work(void *number)
{
    unsigned seed = (unsigned)(uintptr_t)number;
    CUdeviceptr buffers[LIVE_PER_THREAD] = {0};
    CUstream stream;
    REQUIRE(cuCtxSetCurrent(context));
    REQUIRE(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    for (;;) {
        pthread_barrier_wait(&barrier);
        for (int i = 0; i < LAUNCHES_PER_STEP; i++) {
            CUdeviceptr *buffer = &buffers[rand_r(&seed) % LIVE_PER_THREAD];
            size_t size = random_size(&seed);
            if (*buffer)
                REQUIRE(cuMemFreeAsync(*buffer, stream));
            REQUIRE(cuMemAllocAsync(buffer, size, stream));
            worker_launch(stream, *buffer, size - sizeof(uint32_t));
        }
        REQUIRE(cuStreamSynchronize(stream));
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

static void prepare(void)
{
    context = worker_start_cuda();
    CUdeviceptr reserve;
    REQUIRE(cuMemAllocAsync(&reserve, POOL_SIZE, NULL));
    REQUIRE(cuMemFreeAsync(reserve, NULL));
    REQUIRE(cuCtxSynchronize());

    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (uintptr_t number = 0; number < THREADS; number++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, work, (void *)number) != 0) {
            fputs("cannot start a thread\n", stderr);
            exit(1);
        }
    }
}

static double step(void)
{
    double start = worker_now();
    pthread_barrier_wait(&barrier); /* the threads start */
    pthread_barrier_wait(&barrier); /* and have all finished */
    launches += THREADS * LAUNCHES_PER_STEP;
    return worker_now() - start;
}

static const char *begin(__attribute__((unused)) const char *name)
{
    step();
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: threads SOCKET\n", stderr);
        return 2;
    }
    return worker_serve(argv[1], &(struct job){prepare, begin, step, NULL, &launches});
}
