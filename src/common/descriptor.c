/* Messages over a Unix socket that can carry one file descriptor each. */
#include "common/descriptor.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union descriptor_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

bool descriptor_send(int socket, const void *message, size_t size, int file)
{
    union descriptor_space space = {.bytes = {0}};
    space.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&space.header), &file, sizeof file);
    struct msghdr parts = {.msg_iov = &(struct iovec){(void *)message, size},
                           .msg_iovlen = 1,
                           .msg_control = &space,
                           .msg_controllen = file < 0 ? 0 : sizeof space};
    return TEMP_FAILURE_RETRY(sendmsg(socket, &parts, MSG_NOSIGNAL)) == (ssize_t)size;
}

bool descriptor_receive(int socket, void *message, size_t size, int *file)
{
    union descriptor_space space = {.bytes = {0}};
    struct msghdr parts = {.msg_iov = &(struct iovec){message, size},
                           .msg_iovlen = 1,
                           .msg_control = &space,
                           .msg_controllen = sizeof space};
    bool whole = TEMP_FAILURE_RETRY(recvmsg(socket, &parts, MSG_CMSG_CLOEXEC)) == (ssize_t)size;
    *file = -1;
    if (space.header.cmsg_type == SCM_RIGHTS)
        memcpy(file, CMSG_DATA(&space.header), sizeof *file);
    if (!whole && *file >= 0) {
        close(*file);
        *file = -1;
    }
    return whole;
}
