// The kernel replaces the index that it used, so a rerun cannot repeat the bug. It runs clean, or
// goes wrong in another place. The program's own memory is as the kernel left it.
// expect: kind=out-of-bounds access=write kernel=append size=4000 offset=4000 argument=0
// expect: rerun=no origin=none text="did not go wrong in the same place"
// variant clean:
// variant further:
// variant before:
#include "program.h"

__global__ void append(int *list, int *cursor, int next)
{
    list[*cursor] = 1;
    list[0] += 1;
    *cursor = next;
}

static void run(bool bug)
{
    int *list, *cursor, start = bug ? 1000 : 999;
    int next = variant("further") ? 1005 : variant("before") ? -1 : 7;
    CHECK(cudaMalloc(&list, 4000)); // @alloc
    CHECK(cudaMalloc(&cursor, sizeof *cursor));
    CHECK(cudaMemset(list, 0, 4000));
    CHECK(cudaMemcpy(cursor, &start, sizeof start, cudaMemcpyHostToDevice));
    LAUNCH(append, 1, 1, 0, list, cursor, next); // @launch
    EXPECT(fetch(cursor) == next && fetch(list) == 1 && fetch(list + 7) == 0);
}
