// A site that keeps making tensors gets the guard page at the front now and then.
// expect: on=sim optional=PyTorch aging=no modes=sync,fast
// variant auto: kind=out-of-bounds access=read kernel=peek size=1000 offset=-4 argument=1 error=700
// variant end: options=--guard=end
#include "allocator.h"

static void run(bool bug)
{
    caching::CUDAAllocator *allocator = start_torch();
    c10::DataPtr result = allocator->allocate(sizeof(int));
    long index = bug || variant("end") ? -1 : 0;
    for (int i = 0; i < 12; i++) {
        c10::DataPtr tensor = allocator->allocate(1000);          // @alloc
        LAUNCH(peek, 1, 1, 0, ints(result), ints(tensor), index); // @launch
        CHECK(cudaDeviceSynchronize());
    }
}
