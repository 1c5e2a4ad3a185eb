/* Messages over a Unix socket that can carry one file descriptor each. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* `file` is -1 for none. A peer that has gone causes no SIGPIPE. */
bool descriptor_send(int socket, const void *message, size_t size, int file);

/* Returns whether a message of exactly this size came. `*file` is then the caller's to close, or -1
 * if the message had none. */
bool descriptor_receive(int socket, void *message, size_t size, int *file);
