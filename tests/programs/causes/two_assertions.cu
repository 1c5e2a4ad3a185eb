// The weights are too large to copy, and zeros in their place fail the first assertion. That is not
// the one that failed in the program.
// expect: kind=device-assert kernel=loss error=710 options=--gpu-dump=off modes=sync
// variant small: origin=value:1:5:10 text="fails the assertion `labels"
// variant large: text="(?s)\A(?!.*fails the assertion).*assertion's text is unknown"
#include "program.h"

__global__ void loss(const int *weights, const int *labels, int classes)
{
    assert(weights[0] > 0);
    assert(labels[threadIdx.x] < classes);
}

static void run(bool bug)
{
    int *weights, *labels, host[32] = {};
    host[5] = bug ? 10 : 9;
    CHECK(cudaMalloc(&weights, variant("large") ? 65 * MiB : 4));
    CHECK(cudaMalloc(&labels, sizeof host));
    CHECK(cudaMemset(weights, 1, 4));
    CHECK(cudaMemcpy(labels, host, sizeof host, cudaMemcpyHostToDevice));
    LAUNCH(loss, 1, 32, 0, weights, labels, 10); // @launch
    CHECK(cudaDeviceSynchronize());
}
