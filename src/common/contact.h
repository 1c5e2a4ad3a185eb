/* A way to reach `gpuguard run` that needs no access to its directory, for a process of another
 * user or with a temporary folder of its own. It is an abstract Unix socket, whose name anybody can
 * see, so each message also carries a secret. The variable holds both. */
#pragma once

#include <stdbool.h>

#define CONTACT_VARIABLE "GPUGUARD_INTERNAL_CONTACT"

enum { CONTACT_ADDRESS_SIZE = 33, CONTACT_SENTENCE_SIZE = 1024 };

enum contact_news {
    CONTACT_NOTHING,
    CONTACT_NOTE,    /* a sentence for the coverage summary */
    CONTACT_PROBLEM, /* a reason why the check is incomplete */
    CONTACT_STRAY,   /* a message without the secret */
};

/* Makes a new address, which is the variable's value. Returns its socket, or -1 with errno set. */
int contact_listen(char address[CONTACT_ADDRESS_SIZE]);

/* Takes one message, without waiting. */
enum contact_news contact_receive(int listener, const char *address,
                                  char sentence[CONTACT_SENTENCE_SIZE]);

/* Returns whether the sentence arrived. `address` may be NULL. Safe after vfork. */
bool contact_send(const char *address, enum contact_news news, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
