// An assertion fails on the device. After a dump the driver gives another code than 710.
// expect: kind=device-assert kernel=require_positive error=710
// expect: junk_dump.kind=kernel-fault junk_dump.error=719
#include "program.h"

__global__ void require_positive(int *result, int value)
{
    assert(value > 0);
    *result = value;
}

static void run(bool bug)
{
    int *result;
    CHECK(cudaMalloc(&result, sizeof(int)));
    LAUNCH(require_positive, 1, 1, 0, result, bug ? -1 : 1); // @launch
    EXPECT(fetch(result) == 1);
}
