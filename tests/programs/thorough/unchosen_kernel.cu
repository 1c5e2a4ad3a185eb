// A kernel that is not patched still has guard pages and canaries.
// expect: kind=out-of-bounds access=write kernel=poke size=1000 modes=thorough
// expect: options='--kernel=peek --mode=fast' note='--mode=fast has no effect'
// variant slack: offset=1000
// variant page: offset=1024
#include "kernels.h"

static void run(bool bug)
{
    int *values;
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    LAUNCH(peek, 1, 1, 0, values, values, 1);
    LAUNCH(poke, 1, 1, 0, values, !bug ? 249 : variant("slack") ? 250 : 256); // @launch
    EXPECT(fetch(values + 249) == 1 || bug);
}
