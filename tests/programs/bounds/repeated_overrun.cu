// One launch overruns by 4 bytes as often as the variant says, and then by 12 if FARTHER is set.
// tests/cli/test_cli_suppressions.py uses this too.
// expect: kind=out-of-bounds access=write kernel=poke size=1000 offset=1000 modes=sync on=sim
// variant 3: count=3
#include "kernels.h"

static void run(bool bug)
{
    int *values, rounds = atoi(program_variant);
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    for (int i = 0; i < rounds + (getenv("FARTHER") != NULL); i++) {
        LAUNCH(poke, 1, 1, 0, values, !bug ? 249 : i < rounds ? 250 : 252); // @launch
        CHECK(cudaDeviceSynchronize());
    }
    if (getenv("KILL_AT_END"))
        kill(getpid(), SIGKILL);
}
