// A kernel that may start early uses the results of the one ahead without waiting for it. The twins
// are ordered in some way.
// expect: modes=thorough,copied options=--checks=streams kind=stream-race access=read kernel=weigh
// expect: size=260 argument=1 offset=0 hint=early other=produce
// variant waits:
// variant host_waits:
// variant copy_between:
// variant write: kernel=overwrite access=write argument=0
#include "early.h"

static void run(bool bug)
{
    early_buffers on;
    LAUNCH(produce, 1, 64, on.stream, on.values, on.weights); // @other
    if (!bug && variant("host_waits"))
        CHECK(cudaStreamSynchronize(on.stream));
    if (!bug && variant("copy_between"))
        CHECK(cudaMemsetAsync(on.result, 0, 256, on.stream));
    if (variant("write")) {
        CHECK(launch_early(KERNEL(overwrite), 64, on.stream, on.values, !bug)); // @launch:write
        EXPECT(fetch(on.values) == 7);
        return;
    }
    bool waits = !bug && variant("waits");
    void *kernel = KERNEL(weigh);
    CHECK(launch_early(kernel, 64, on.stream, on.result, on.values, on.weights, waits)); // @launch
    EXPECT(fetch(on.result + 5) == 30);
}
