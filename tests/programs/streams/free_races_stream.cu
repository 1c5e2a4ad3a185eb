// A buffer is freed on one stream while another has yet to use it. Waiting after each launch
// hides the race. Fast mode sees its effect, and --checks=streams the missing order.
// expect: kind=use-after-free access=write kernel=poke size=4096 offset=40 argument=0 error=700
// expect: modes=fast hint=race thorough.kind=stream-race thorough.other=poke thorough.kernel=
// expect: thorough.argument= thorough.hint=wait
#include "kernels.h"

static void run(bool bug)
{
    int *values;
    cudaEvent_t used;
    cudaStream_t owner = new_stream(), borrower = new_stream();
    CHECK(cudaEventCreate(&used));
    CHECK(cudaMallocAsync(&values, 4096, owner)); // @alloc
    LAUNCH(poke, 1, 1, owner, values, 0);
    CHECK(cudaStreamSynchronize(owner));
    LAUNCH(dawdle, 1, 1, borrower, 500);
    LAUNCH(poke, 1, 1, borrower, values, 10); // @launch
    CHECK(cudaEventRecord(used, borrower));
    if (!bug)
        CHECK(cudaStreamWaitEvent(owner, used));
    CHECK(cudaFreeAsync(values, owner)); // @free
    CHECK(cudaDeviceSynchronize());
}
