// A launch that has run clean thousands of times returns before its check has run. When it does go
// wrong, it alone is blamed, and a fault's error still comes from the launch itself.
// expect: kind=out-of-bounds access=write kernel=poke_at argument=0 modes=sync aging=no
// variant canary: size=1000 offset=1000 origin=index:1:0:250
// variant fault: size=1024 offset=1024 error=700 origin=index:1:0:256
#include "kernels.h"

__global__ void poke_at(int *values, const long *index)
{
    values[*index] = 1;
}

static void run(bool bug)
{
    enum { ROUNDS = 4000 };
    long count = variant("canary") ? 250 : 256, last = count - 1, *index;
    int *values;
    CHECK(cudaMalloc(&values, count * sizeof *values)); // @alloc
    CHECK(cudaMalloc(&index, sizeof *index));
    CHECK(cudaMemcpy(index, &last, sizeof last, cudaMemcpyHostToDevice));
    for (int i = 0; i <= ROUNDS; i++) {
        if (bug && i == ROUNDS)
            CHECK(cudaMemcpy(index, &count, sizeof count, cudaMemcpyHostToDevice));
        LAUNCH(poke_at, 1, 1, 0, values, index); // @launch
        LAUNCH(poke, 1, 1, 0, values, 0);
    }
    EXPECT(fetch(values + last) == 1);
}
