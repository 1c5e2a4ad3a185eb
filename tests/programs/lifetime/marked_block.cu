// A block of a cache is marked as freed while a table still lists it.
// expect: kind=use-after-free access=read kernel=read_blocks size=64000 offset=7000 argument=1
// expect: modes=thorough,copied hint=marked text="marked as freed at"
// variant eager:
// variant write: access=write kernel=poke argument=0
// variant taken_again:
// variant freed_after:
// variant declared:
// variant copy: kernel=null argument=null modes=sync,fast,thorough
// variant memset: kernel=null argument=null access=write modes=sync,fast,thorough
// variant renewed: kind=uninitialized modes=thorough,copied options=--checks=init hint= text=
#include "lifetime/cache.h"

static void release(int block)
{
    gpuguard_mark_freed(cache + block * BLOCK, BLOCK_BYTES, stream); // @mark
}

static void run(bool bug)
{
    int victim = bug ? 7 : 8, host[2 * BLOCK];
    stream = new_stream();
    CHECK(cudaMalloc(&cache, BLOCKS * BLOCK_BYTES + 512 * variant("declared"))); // @alloc
    if (variant("declared"))
        gpuguard_declare(cache += 64, BLOCKS * BLOCK_BYTES, 256, stream); // @alloc:declared
    prepare_cache();
    LAUNCH(read_blocks, 1, 3, stream, results, cache, table);

    CHECK(cudaStreamSynchronize(stream));
    release(4);
    release(victim);
    release(10);
    if (variant("renewed"))
        gpuguard_mark_allocated(cache + victim * BLOCK, BLOCK_BYTES, stream);
    int *two = cache + 6 * BLOCK;
    if (variant("write"))
        LAUNCH(poke, 1, 1, stream, cache, 7 * BLOCK); // @launch:write
    else if (variant("copy"))
        CHECK(cudaMemcpy(host, two, sizeof host, cudaMemcpyDefault)); // @launch:copy
    else if (variant("memset"))
        CHECK(cudaMemsetAsync(two, 0, sizeof host, stream)); // @launch:memset
    else
        LAUNCH(read_blocks, 1, 3, stream, results, cache, table); // @launch
    if (variant("taken_again")) {
        gpuguard_mark_allocated(cache + victim * BLOCK, BLOCK_BYTES, stream);
        release(5);
    }
    if (variant("freed_after"))
        CHECK(cudaFreeAsync(cache, stream));
    EXPECT(fetch(results + 2) == 9 * BLOCK);
}
