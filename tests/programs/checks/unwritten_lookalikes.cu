// Padding, a word that has the pattern by chance, and memory that only a copy has written.
// expect: modes=thorough,copied options=--checks=init
#include "kernels.h"

struct padded {
    double weight;
    int index;
};

__global__ void make(padded *items)
{
    items[thread_index()].weight = 1;
    items[thread_index()].index = thread_index();
}

__global__ void move(padded *to, const padded *from)
{
    to[thread_index()] = from[thread_index()];
}

static void run(bool)
{
    padded *from, *to, back[8];
    CHECK(cudaMalloc(&from, sizeof back));
    CHECK(cudaMalloc(&to, sizeof back));
    LAUNCH(make, 1, 8, 0, from);
    LAUNCH(move, 1, 8, 0, to, from);
    CHECK(cudaMemcpy(back, to, sizeof back, cudaMemcpyDeviceToHost));
    EXPECT(back[7].index == 7);

    int *values, random[] = {1, 2, (int)0xfff5ffd3, 4, 5};
    CHECK(cudaMalloc(&values, sizeof random));
    CHECK(cudaMemcpy(values, random, sizeof random, cudaMemcpyHostToDevice));
    LAUNCH(increment, 1, 5, 0, values, 5);
    EXPECT(fetch(values + 2) == random[2] + 1);
}
