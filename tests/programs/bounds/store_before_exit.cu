// The warp has left by the time that its last store faults, so the dump has a line but no thread.
// expect: kind=out-of-bounds access=write kernel=finish size=1024 offset=1024 argument=0 error=700
// expect: dump.thread=null "dump.text=thread.*(unknown|not known)"
#include "program.h"

__global__ void finish(int *values, int index)
{
    values[index] = 1; // @site
}

static void run(bool bug)
{
    int *values;
    CHECK(cudaMalloc(&values, 1024));                 // @alloc
    LAUNCH(finish, 1, 1, 0, values, bug ? 256 : 255); // @launch
    EXPECT(fetch(values + 255) == 1);
}
