// Each source of evidence is optional. A dump that cannot be read must not hide the error, although
// the driver reports success for a while after writing one.
// expect: kind=out-of-bounds access=write kernel=poke size=1024 offset=1024 argument=0 error=700
// expect: thorough.kind=out-of-bounds
// variant no_dump: options=--gpu-dump=off
// variant junk_dump: on=sim env=SIMCUDA_DUMPS=1
// variant no_queue: on=sim env=SIMCUDA_DUMPS=0,SIMCUDA_FAULT_QUEUE=0 kind=kernel-fault
// variant no_queue: access=null size= offset= argument= text=1,024-byte
// variant junk_dump_no_queue: on=sim env=SIMCUDA_DUMPS=1,SIMCUDA_FAULT_QUEUE=0 kind=kernel-fault
// variant junk_dump_no_queue: access=null size= offset= argument=
#include "kernels.h"

static void run(bool bug)
{
    int *values;
    CHECK(cudaMalloc(&values, 1024));               // @alloc
    LAUNCH(poke, 1, 1, 0, values, bug ? 256 : 255); // @launch
    EXPECT(fetch(values + 255) == 1);
}
