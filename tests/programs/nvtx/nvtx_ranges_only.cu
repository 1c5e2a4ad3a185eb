// With no tool of the user's, ranges stay turned off and the environment is left alone.
#include "kernels.h"

#include <nvtx3/nvToolsExt.h>

static void run(bool)
{
    int *values;
    CHECK(cudaMalloc(&values, 1024));
    EXPECT(nvtxRangePushA("step") == NVTX_NO_PUSH_POP_TRACKING);
    LAUNCH(poke, 1, 1, 0, values, 0);
    EXPECT(nvtxRangePop() == NVTX_NO_PUSH_POP_TRACKING);
    EXPECT(nvtxDomainCreateA("domain") == nullptr);
    EXPECT(NVTX_VERSIONED_IDENTIFIER(nvtxGlobals).nvtxRangePushA_impl_fnptr == nullptr);
    for (char **variable = environ; *variable; variable++)
        EXPECT(strncmp(*variable, "NVTX_INJECTION", strlen("NVTX_INJECTION")) != 0);
}
