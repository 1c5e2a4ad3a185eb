// A receiver never closes what it has opened, or finds the exporter's socket crowded with idle
// connections. A receiver of another user's is turned away.
// expect: aging=no
// variant never_closes:
// variant crowded: modes=sync,fast
// variant other_user: on=sim modes=sync,fast no_emulator="it changes its user"
#include "kernels.h"

#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

constexpr int ROUNDS = 12, IDLE = 100;

// The name of the socket follows 16 bytes of magic.
static void connect_idly(const cudaIpcMemHandle_t &handle)
{
    unsigned long long name;
    memcpy(&name, handle.reserved + 16, sizeof name);
    sockaddr_un address = {AF_UNIX, {}};
    int length = offsetof(sockaddr_un, sun_path) + 1 +
                 sprintf(address.sun_path + 1, "gpuguard-%016llx", name);
    for (int i = 0; i < IDLE; i++)
        CHECK(connect(socket(AF_UNIX, SOCK_SEQPACKET, 0), (sockaddr *)&address, length));
}

static void receive(int channel)
{
    int *all[ROUNDS];
    bool guarded = false;
    for (int round = 0; round < ROUNDS; round++) {
        cudaIpcMemHandle_t handle;
        EXPECT(read(channel, &handle, sizeof handle) == sizeof handle);
        guarded = strncmp(handle.reserved, "gpuguard", 8) == 0;
        auto open = [&] {
            return cudaIpcOpenMemHandle((void **)&all[round], handle,
                                        cudaIpcMemLazyEnablePeerAccess);
        };
        if (guarded && variant("crowded") && round == 0)
            connect_idly(handle);
        if (guarded && variant("other_user") && round == 1) {
            CHECK(seteuid(65534));
            EXPECT(open() == cudaErrorInvalidResourceHandle);
            cudaGetLastError();
            CHECK(seteuid(0));
        }
        CHECK(open());
        EXPECT(fetch(all[round] + 7) == 7);
        if (!guarded || !variant("never_closes"))
            CHECK(cudaIpcCloseMemHandle(all[round]));
        EXPECT(write(channel, "", 1) == 1);
    }
    for (int round = 0; guarded && variant("never_closes") && round < ROUNDS; round++) {
        CUdeviceptr base;
        bool mapped = cuMemGetAddressRange(&base, nullptr, (CUdeviceptr)all[round]) == CUDA_SUCCESS;
        EXPECT(mapped == (round == ROUNDS - 1));
        CHECK(cudaIpcCloseMemHandle(all[round]));
    }
    exit(0);
}

static void run(bool)
{
    if (variant("other_user") && geteuid() != 0) {
        puts("only root can become another user");
        exit(77);
    }
    int channel[2], *values;
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel));
    pid_t child = fork();
    close(channel[child == 0]);
    if (child == 0)
        receive(channel[0]);
    for (int round = 0; round < ROUNDS; round++) {
        cudaIpcMemHandle_t handle;
        char done;
        CHECK(cudaMalloc(&values, (1 + round) * MiB));
        LAUNCH(fill, 1, 8, 0, values, 8);
        CHECK(cudaDeviceSynchronize());
        CHECK(cudaIpcGetMemHandle(&handle, values));
        EXPECT(write(channel[1], &handle, sizeof handle) == sizeof handle);
        EXPECT(read(channel[1], &done, 1) == 1);
        CHECK(cudaFree(values));
    }
    EXPECT(child_succeeded(child));
}
