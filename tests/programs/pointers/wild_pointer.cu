// A kernel follows a pointer that was never set. A non-canonical one leaves no fault page.
// expect: kernel=poke error=700
// variant 0x1234500000: kind=wild-pointer access=write
// variant 0xdeadbeefdeadbee0: kind=wild-pointer|kernel-fault gpu.error=native
#include "kernels.h"

static void run(bool bug)
{
    int *valid, *wild = (int *)strtoul(program_variant, nullptr, 16);
    CHECK(cudaMalloc(&valid, 64));
    LAUNCH(poke, 1, 1, 0, bug ? wild : valid, 0); // @launch
    EXPECT(fetch(valid) == 1);
}
