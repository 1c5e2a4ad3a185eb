// A buffer of an exportable pool is guarded, in its own process and in one that imports it.
// expect: aging=no kind=out-of-bounds access=write kernel=poke size=1024 offset=1024 argument=0
// expect: error=700
#include "kernels.h"

#include <sys/socket.h>

static void borrow(int from)
{
    CUmemoryPool pool;
    CUmemPoolPtrExportData data;
    CUdeviceptr values;
    char control[CMSG_SPACE(sizeof(int))];
    iovec part = {&data, sizeof data};
    msghdr message = {nullptr, 0, &part, 1, control, sizeof control, 0};
    EXPECT(recvmsg(from, &message, 0) == sizeof data);
    intptr_t file = *(int *)CMSG_DATA(CMSG_FIRSTHDR(&message));
    CHECK(cudaSetDevice(0));
    CHECK(cuMemPoolImportFromShareableHandle(&pool, (void *)file,
                                             CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
    CHECK(cuMemPoolImportPointer(&values, pool, &data));
    LAUNCH(increment, 1, 256, 0, (int *)values, 256);
    CHECK(cudaFreeAsync((void *)values, nullptr));
    CHECK(cudaDeviceSynchronize());
    exit(0);
}

static void lend(int to, CUmemoryPool pool, int *values)
{
    CUmemPoolPtrExportData data;
    char control[CMSG_SPACE(sizeof(int))] = {};
    iovec part = {&data, sizeof data};
    msghdr message = {nullptr, 0, &part, 1, control, sizeof control, 0};
    cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    CHECK(cuMemPoolExportToShareableHandle(CMSG_DATA(header), pool,
                                           CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0));
    CHECK(cuMemPoolExportPointer(&data, (CUdeviceptr)values));
    EXPECT(sendmsg(to, &message, 0) == sizeof data);
}

static void run(bool bug)
{
    int channel[2], *values;
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel));
    pid_t child = fork();
    close(channel[child == 0]);
    if (child == 0)
        borrow(channel[0]);
    CUmemPoolProps properties = {};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.handleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUmemoryPool pool;
    CHECK(cudaSetDevice(0));
    CHECK(cuMemPoolCreate(&pool, &properties));
    CHECK(cudaMallocFromPoolAsync((void **)&values, 1024, pool, nullptr)); // @alloc
    LAUNCH(fill, 1, 256, 0, values, 256);
    CHECK(cudaDeviceSynchronize());
    lend(channel[1], pool, values);
    EXPECT(child_succeeded(child));
    EXPECT(fetch(values + 7) == 8);
    LAUNCH(poke, 1, 1, 0, values, 255 + bug); // @launch
    CHECK(cudaDeviceSynchronize());
}
