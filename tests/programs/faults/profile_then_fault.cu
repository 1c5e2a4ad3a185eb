// The program profiles itself with CUPTI and then faults, which hangs a driver with dumps armed.
// It keeps its profile, and the fault gives a report and an exit.
// expect: kind=out-of-bounds access=write kernel=poke size=1024 offset=1024 argument=0
// expect: timeout=10 error=any sim.env=SIMCUDA_DUMPS=1 modes=sync,fast
// variant subscribed:
// variant unsubscribed:
// variant subscribed_first:
#include "kernels.h"

#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>

static int profiled;

static void count(void *, CUpti_CallbackDomain, CUpti_CallbackId, const void *data)
{
    const CUpti_CallbackData *call = (const CUpti_CallbackData *)data;
    profiled += call->callbackSite == CUPTI_API_EXIT && strstr(call->symbolName, "fill");
}

static void run(bool bug)
{
    int *values;
    CUpti_SubscriberHandle profiler;
    if (!variant("subscribed_first"))
        CHECK(cudaSetDevice(0));
    CHECK(cuptiSubscribe(&profiler, count, nullptr));
    CHECK(cuptiEnableCallback(1, profiler, CUPTI_CB_DOMAIN_DRIVER_API,
                              CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel));
    CHECK(cudaMalloc(&values, 1024)); // @alloc
    LAUNCH(fill, 1, 256, 0, values, 256);
    EXPECT(profiled == 1);
    if (variant("unsubscribed"))
        CHECK(cuptiUnsubscribe(profiler));
    LAUNCH(poke, 1, 1, 0, values, bug ? 256 : 255); // @launch
    EXPECT(fetch(values + 255) == 1);
}
