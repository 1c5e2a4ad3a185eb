// Overruns from as many stacks as the variant says, each of which is a finding of its own.
// expect: on=sim
// variant 3:
#include "kernels.h"

/* The bits of `path` choose between two calls at each level. The two launches share a line, so they
 * are one finding. */
__attribute__((noinline)) static void descend(int *values, long index, int path, int levels)
{
    if (levels && path % 2)
        descend(values, index, path / 2, levels - 1);
    else if (levels)
        descend(values, index, path / 2, levels - 1);
    else
        LAUNCH(poke, 1, 1, 0, values, index), LAUNCH(poke, 1, 1, 0, values, index);
}

static void run(bool bug)
{
    int *values;
    CHECK(cudaMalloc(&values, 1000));
    for (int path = atoi(program_variant); path-- > 0;)
        descend(values, bug ? 250 : 249, path, 12);
    if (getenv("KILL_AT_END"))
        kill(getpid(), SIGKILL);
}
