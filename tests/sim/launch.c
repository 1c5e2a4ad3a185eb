/* The launch calls, which an attached CUPTI sees before and after. */
#include "sim.h"

#include <cupti_driver_cbid.h>
#include <unistd.h>

/* The layouts of CUPTI's parameter structs. Its own header cannot follow the internal cuda.h. */
struct plain_call {
    CUfunction function;
    unsigned grid[3], block[3], shared_bytes;
    CUstream stream;
    void **arguments;
    void **extra; /* not in a cooperative launch */
};

struct extended_call {
    const CUlaunchConfig *config;
    CUfunction function;
    void **arguments;
    void **extra;
};

struct graph_call {
    CUgraphExec executable;
    CUstream stream;
};

static CUresult submit_plain(const void *parameters)
{
    const struct plain_call *call = parameters;
    const unsigned *grid = call->grid, *block = call->block;
    CUDA_KERNEL_NODE_PARAMS launch = {call->function,  grid[0],     grid[1],  grid[2],
                                      block[0],        block[1],    block[2], call->shared_bytes,
                                      call->arguments, call->extra, NULL,     NULL};
    CUstream stream = call->stream;
    struct work work;
    return stream_find(&stream) ?: kernel_prepare(&work, &launch) ?: stream_submit(stream, &work);
}

/* Kernels here neither overlap nor signal, so such an event comes at a kernel's start or its end.
 */
static CUresult record_events(const CUlaunchConfig *config, CUlaunchAttributeID kind)
{
    CUstream stream = config->hStream;
    CUresult error = stream_find(&stream);
    for (unsigned i = 0; i < config->numAttrs && !error; i++) {
        if (config->attrs[i].id == kind) /* both kinds begin with the event */
            error = event_record(config->attrs[i].value.programmaticEvent.event, stream);
    }
    return error;
}

static CUresult submit_extended(const void *parameters)
{
    const struct extended_call *call = parameters;
    const CUlaunchConfig *config = call->config;
    struct plain_call plain = {call->function,
                               {config->gridDimX, config->gridDimY, config->gridDimZ},
                               {config->blockDimX, config->blockDimY, config->blockDimZ},
                               config->sharedMemBytes,
                               config->hStream,
                               call->arguments,
                               call->extra};
    return record_events(config, CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT) ?: submit_plain(&plain)
        ?: record_events(config, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT);
}

static CUresult submit_graph(const void *parameters)
{
    const struct graph_call *call = parameters;
    return executable_launch(call->executable, call->stream);
}

CUresult lag(CUresult result)
{
    if (settings.launch_lag) {
        sim_unlock();
        usleep(settings.launch_lag * 1000);
        sim_lock();
    }
    return result;
}

static CUresult observe(unsigned id, const char *name, CUfunction function,
                        CUresult (*submit)(const void *), const void *parameters)
{
    observer *tool = fault_observer();
    if (!tool)
        return lag(submit(parameters));
    struct observed_call call = {.id = id, .name = name, .parameters = parameters};
    call.symbol = function ? function->code->name : NULL;
    call.context = context_current();
    CUstream meaning_of_0 = default_stream;
    sim_unlock();
    tool(&call, false);
    call.result = sim_enter(meaning_of_0) ?: lag(submit(parameters));
    sim_unlock();
    tool(&call, true);
    sim_lock();
    return call.result;
}

#define OBSERVED_AS(name, meaning_of_0, parameters, ...)                                           \
    API_AS(name, meaning_of_0, parameters,                                                         \
           observe(CUPTI_DRIVER_TRACE_CBID_##name, #name, __VA_ARGS__))
#define OBSERVED(name, ...)                                                                        \
    OBSERVED_AS(name, CU_STREAM_LEGACY, __VA_ARGS__)                                               \
    OBSERVED_AS(name##_ptsz, CU_STREAM_PER_THREAD, __VA_ARGS__)

#define SHAPE_PARAMETERS                                                                           \
    unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared
#define SHAPE {gx, gy, gz}, {bx, by, bz}, shared

OBSERVED(cuLaunchKernel,
         (CUfunction function, SHAPE_PARAMETERS, CUstream stream, void **arguments, void **extra),
         function, submit_plain, &(struct plain_call){function, SHAPE, stream, arguments, extra})
OBSERVED(cuLaunchCooperativeKernel,
         (CUfunction function, SHAPE_PARAMETERS, CUstream stream, void **arguments), function,
         submit_plain, &(struct plain_call){function, SHAPE, stream, arguments, NULL})
OBSERVED(cuLaunchKernelEx,
         (const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra),
         function, submit_extended, &(struct extended_call){config, function, arguments, extra})
OBSERVED(cuGraphLaunch, (CUgraphExec executable, CUstream stream), NULL, submit_graph,
         &(struct graph_call){executable, stream})
