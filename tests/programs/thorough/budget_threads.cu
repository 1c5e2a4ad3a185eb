// Patches come and go while other threads launch from the module, and reuse memory at other sizes.
// expect: modes=thorough options='--mode=fast --thorough-budget=50' checked_launches=10..
#include "budget.h"

#include <thread>

static void work()
{
    cudaStream_t stream = new_stream();
    for (time_t end = time(nullptr) + 3; time(nullptr) < end;) {
        for (int count = 1; count < 256; count += 17) {
            int *values, last = 0;
            CHECK(cudaMallocAsync(&values, count * sizeof(int), stream));
            LAUNCH(fill, 1, 256, stream, values, count);
            LAUNCH(increment, 1, 256, stream, values, count);
            if (count % 5 == 0) {
                CHECK(cudaMemcpyAsync(&last, values + count - 1, sizeof last,
                                      cudaMemcpyDeviceToHost, stream));
                CHECK(cudaStreamSynchronize(stream));
                EXPECT(last == count);
            }
            CHECK(cudaFreeAsync(values, stream));
        }
    }
    CHECK(cudaStreamSynchronize(stream));
}

static void run(bool)
{
    spend_head_start();
    std::thread threads[4];
    for (std::thread &thread : threads)
        thread = std::thread(work);
    for (std::thread &thread : threads)
        thread.join();
}
