/* Frequent calls that gpuguard has no business with, but that can be the first to meet a fault.
 * The fault is then on record before the program acts on it, and the program gets its true error.
 */
#include "evidence/fault.h"
#include "hooks/hook.h"

static CUresult pass_on(CUresult result)
{
    return driver_error_is_fatal(result) ? fault_filter(result) : result;
}

#define MEETS_FAULT(name, parameters, arguments)                                                   \
    HOOK(name, parameters, arguments)                                                              \
    {                                                                                              \
        return pass_on(real arguments);                                                            \
    }

#define MEETS_FAULT_PAIR(name, parameters, arguments)                                              \
    HOOK_PAIR(name, _ptsz, parameters, arguments)                                                  \
    {                                                                                              \
        return pass_on(real arguments);                                                            \
    }

MEETS_FAULT(cuEventCreate, (CUevent * event, unsigned flags), (event, flags))
MEETS_FAULT(cuEventDestroy_v2, (CUevent event), (event))
MEETS_FAULT_PAIR(cuEventRecord, (CUevent event, CUstream stream), (event, stream))
MEETS_FAULT_PAIR(cuEventRecordWithFlags, (CUevent event, CUstream stream, unsigned flags),
                 (event, stream, flags))
MEETS_FAULT_PAIR(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags),
                 (stream, event, flags))
MEETS_FAULT_PAIR(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus *status),
                 (stream, status))
