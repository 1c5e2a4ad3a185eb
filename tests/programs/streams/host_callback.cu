// A host callback needs a lock that the thread holds while it launches behind the callback.
// variant function:
// variant callback:
#include "waiting.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int calls;

static void count(void *)
{
    pthread_mutex_lock(&lock);
    calls++;
    pthread_mutex_unlock(&lock);
}

static void run(bool)
{
    cudaStream_t stream = new_stream();
    int *counter = new_counter(stream);
    auto callback = [](cudaStream_t, cudaError_t, void *) { count(nullptr); };
    double start = seconds();
    pthread_mutex_lock(&lock);
    CHECK(variant("function") ? cudaLaunchHostFunc(stream, count, nullptr)
                              : cudaStreamAddCallback(stream, callback, nullptr, 0));
    LAUNCH(increment, 1, 1, stream, counter, 1);
    pthread_mutex_unlock(&lock);
    EXPECT(seconds() - start < NO_TIME_OUT);
    EXPECT(fetch(counter) == 1 && calls == 1);
}
