// The process skips exit's handlers, before fast mode has checked the launch that went wrong.
// expect: kind=out-of-bounds access=write size=1000 offset=1000 modes=fast origin=index:1:0:250
// variant _exit:
// variant _Exit:
// variant quick_exit:
// variant blocked_signal:
// variant signal_handler: sanitizers=no
#include "program.h"

#include <signal.h>

/* Past the launches that a young process gets checked at once. */
constexpr int LAUNCHES = 12003;

__global__ void poke_at(int *values, const int *index)
{
    values[*index] = 1;
}

static void run(bool bug)
{
    int *values, *index, last = bug ? 250 : 249;
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&values, 1000)); // @alloc
    CHECK(cudaMalloc(&index, sizeof last));
    CHECK(cudaMemsetAsync(index, 0, sizeof last, stream));
    for (int i = 0; i <= LAUNCHES; i++) {
        if (i == LAUNCHES)
            CHECK(cudaMemcpyAsync(index, &last, sizeof last, cudaMemcpyHostToDevice, stream));
        LAUNCH(poke_at, 1, 1, stream, values, index);
    }

    if (variant("quick_exit")) {
        at_quick_exit([] { puts("done"); });
        quick_exit(0);
    }
    puts("done");
    if (variant("_Exit"))
        _Exit(0);
    if (variant("signal_handler")) {
        signal(SIGTERM, [](int) { _exit(0); });
        raise(SIGTERM);
    }
    if (variant("blocked_signal")) {
        sigset_t blocked;
        sigemptyset(&blocked);
        sigaddset(&blocked, SIGPIPE);
        pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
    }
    _exit(0);
}
