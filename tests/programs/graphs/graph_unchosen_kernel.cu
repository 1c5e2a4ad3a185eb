// A graph holds kernels that are not chosen, from a module that is patched for one that is.
// expect: kind=out-of-bounds access=read kernel=peek size=400 offset=-4 modes=thorough
// expect: options=--kernel=peek
// variant chosen_first:
// variant chosen_last:
// variant chosen_after_a_replay:
#include "graph.h"

static void run(bool bug)
{
    int *result, *values;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&result, sizeof(int)));
    CHECK(cudaMalloc(&values, 400)); // @alloc
    auto peek_if = [&](const char *name) {
        if (variant(name))
            LAUNCH(peek, 1, 1, stream, result, values, bug ? -1 : 0);
    };

    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    peek_if("chosen_first");
    LAUNCH(fill, 1, 100, stream, values, 100);
    LAUNCH(increment, 1, 100, stream, values, 100);
    peek_if("chosen_last");
    cudaGraphExec_t executable = instantiate(end_capture(stream));
    for (int round = 0; round < 2; round++) {
        CHECK(cudaGraphLaunch(executable, stream));
        peek_if("chosen_after_a_replay");
    }
    EXPECT(fetch(values + 99) == 100);
}
