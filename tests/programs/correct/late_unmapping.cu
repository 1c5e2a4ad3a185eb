// The summary says when freed buffers stayed mapped while kernels ran, and only then.
// variant 2000: note="still mapped.*--unmap=prompt" copied.note="^(?!.*still mapped)"
// variant 20: aging=no modes=sync note="^(?!.*still mapped)"
#include "kernels.h"

static void run(bool)
{
    int *values;
    cudaStream_t stream = new_stream();
    for (int i = atoi(program_variant); i > 0; i--) {
        CHECK(cudaMallocAsync(&values, 512, stream));
        if (i <= 20)
            LAUNCH(fill, 1, 32, stream, values, 32);
        CHECK(cudaFreeAsync(values, stream));
    }
    CHECK(cudaStreamSynchronize(stream));
}
