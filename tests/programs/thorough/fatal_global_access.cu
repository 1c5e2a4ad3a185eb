// The hardware stops these accesses, and the patches give their line and thread.
// expect: modes=thorough kernel=store_at access=write block=0,0,0 thread=5,0,0
// variant misaligned: kind=misaligned
// variant host_pointer: kind=host-pointer origin=pointer:1:0
#include "program.h"

__global__ void store_at(int *good, char *const *table)
{
    int *target = threadIdx.x == 5 ? (int *)*table : good;
    *target = 1; // @site
}

static void run(bool bug)
{
    int *good;
    char **table, *host = (char *)calloc(64, 1);
    CHECK(cudaMalloc(&good, 64));
    CHECK(cudaMalloc(&table, sizeof *table));
    char *target = variant("misaligned") ? (char *)good + 2 : host;
    CHECK(cudaMemcpy(table, bug ? (void *)&target : &good, 8, cudaMemcpyHostToDevice));
    LAUNCH(store_at, 1, 8, 0, good, table); // @launch
    EXPECT(fetch(good) == 1);
    free(host);
}
