/* A stand-in for libcupti.so.13: one subscriber, and callbacks for the launch calls only. */
#include "../sim.h"

#pragma GCC visibility push(default)
#include <cupti_callbacks.h>
CUptiResult cuptiFinalize(void);
#pragma GCC visibility pop
#include <cupti_driver_cbid.h>

struct CUpti_Subscriber_st {
    CUpti_CallbackFunc callback;
    void *data;
    bool enabled[CUPTI_DRIVER_TRACE_CBID_SIZE];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUpti_Subscriber_st subscriber;

static void deliver(struct observed_call *call, bool finished)
{
    pthread_mutex_lock(&lock);
    CUpti_CallbackFunc callback = subscriber.enabled[call->id] ? subscriber.callback : NULL;
    void *data = subscriber.data;
    pthread_mutex_unlock(&lock);
    CUpti_CallbackData details = {
        .callbackSite = finished ? CUPTI_API_EXIT : CUPTI_API_ENTER,
        .functionName = call->name,
        .functionParams = call->parameters,
        .functionReturnValue = &call->result,
        .symbolName = call->symbol,
        .context = call->context,
        .correlationData = &call->scratch,
    };
    if (callback)
        callback(data, CUPTI_CB_DOMAIN_DRIVER_API, call->id, &details);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *data)
{
    pthread_mutex_lock(&lock);
    bool taken = subscriber.callback;
    if (!taken)
        subscriber = (struct CUpti_Subscriber_st){.callback = callback, .data = data};
    pthread_mutex_unlock(&lock);
    if (taken)
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    *handle = &subscriber;
    simcuda_attach(deliver);
    return CUPTI_SUCCESS;
}

/* The driver stays attached until cuptiFinalize. */
CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle)
{
    pthread_mutex_lock(&lock);
    bool valid = handle == &subscriber && subscriber.callback;
    if (valid)
        subscriber.callback = NULL;
    pthread_mutex_unlock(&lock);
    return valid ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiFinalize(void)
{
    cuptiUnsubscribe(&subscriber);
    simcuda_attach(NULL);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id)
{
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API)
        return CUPTI_SUCCESS;
    if (handle != &subscriber || id >= CUPTI_DRIVER_TRACE_CBID_SIZE)
        return CUPTI_ERROR_INVALID_PARAMETER;
    pthread_mutex_lock(&lock);
    subscriber.enabled[id] = enable;
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}
