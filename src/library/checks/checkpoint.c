/* Finds the errors of the work that has been queued so far, at the end of a test. */
#include "checks/checkpoint.h"

#include "base/platform.h"
#include "checks/sync.h"

/* A kernel that outlives its test, such as a server loop, would hold up every later one. */
#define GIVE_UP_AFTER (9 * SECONDS)

void checkpoint_pass(void)
{
    static _Atomic bool given_up;
    static uint64_t checked_at;
    if (given_up || state.captures)
        return;
    state_lock();
    bool launched = checked_at != state.clock;
    checked_at = state.clock;
    state_unlock();

    for (struct context *context = contexts; launched && context; context = context->next) {
        uint64_t start = clock_now();
        if (!context_checked(context) || sync_briefly(context) != CUDA_SUCCESS)
            continue;
        given_up |= clock_now() - start > GIVE_UP_AFTER;
        sync_check(context, NULL);
    }
}
