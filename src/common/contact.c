/* A way to reach `gpuguard run` that needs no access to its directory. */
#include "common/contact.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

/* An address is the socket's name and then the secret, in hexadecimal. */
enum { HALF = CONTACT_ADDRESS_SIZE / 2, PATIENCE_SECONDS = 5 };

struct message {
    char secret[HALF];
    unsigned char news;
    char sentence[CONTACT_SENTENCE_SIZE];
};

static struct sockaddr_un socket_name(const char *address)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "gpuguard-%.*s", HALF, address);
    return name;
}

int contact_listen(char address[CONTACT_ADDRESS_SIZE])
{
    uint64_t random[2];
    if (getentropy(random, sizeof random) != 0)
        return -1;
    snprintf(address, CONTACT_ADDRESS_SIZE, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    struct sockaddr_un name = socket_name(address);
    int listener = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&name, sizeof name) == 0)
        return listener;
    close(listener);
    return -1;
}

enum contact_news contact_receive(int listener, const char *address,
                                  char sentence[CONTACT_SENTENCE_SIZE])
{
    struct message message = {0};
    if (recv(listener, &message, sizeof message, 0) < 0)
        return CONTACT_NOTHING;
    if (memcmp(message.secret, address + HALF, HALF) != 0)
        return CONTACT_STRAY;
    snprintf(sentence, CONTACT_SENTENCE_SIZE, "%.*s", CONTACT_SENTENCE_SIZE - 1, message.sentence);
    return message.news == CONTACT_NOTE ? CONTACT_NOTE : CONTACT_PROBLEM;
}

bool contact_send(const char *address, enum contact_news news, const char *format, ...)
{
    if (!address || strlen(address) != CONTACT_ADDRESS_SIZE - 1)
        return false;
    struct message message = {.news = (unsigned char)news};
    memcpy(message.secret, address + HALF, HALF);
    va_list values;
    va_start(values, format);
    vsnprintf(message.sentence, sizeof message.sentence, format, values);
    va_end(values);

    int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (sender < 0)
        return false;
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(sender, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    struct sockaddr_un name = socket_name(address);
    bool sent = TEMP_FAILURE_RETRY(sendto(sender, &message, sizeof message, MSG_NOSIGNAL,
                                          (struct sockaddr *)&name, sizeof name)) > 0;
    close(sender);
    return sent;
}
