/* Tells a signal that was sent to this process alone from one sent to its whole process group. */
#include "cli/witness.h"

#include "common/options.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

/* Some senders, such as `timeout` and batch systems, signal the processes one after another. */
enum { SPREAD_NANOSECONDS = 50000000, ANSWER_SECONDS = 2, NOBODY = -1 };

struct testimony {
    int signal_number;
    int sender;
};

struct witness witness_start(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return (struct witness){0};
    int pid = fork();
    if (pid == 0) {
        /* Under another name, or `pkill gpuguard` would look like a signal to the group. */
        if (dup2(ends[1], STDIN_FILENO) == 0 && fcntl(STDIN_FILENO, F_SETFD, 0) == 0)
            execl("/proc/self/exe", "signal-witness", "internal", "witness", NULL);
        _exit(EXIT_GPUGUARD_FAILED);
    }
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return (struct witness){0};
    }
    struct timeval patience = {.tv_sec = ANSWER_SECONDS};
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    return (struct witness){pid, ends[0]};
}

void witness_stop(struct witness *witness)
{
    if (!witness->pid)
        return;
    close(witness->socket);
    /* It is signalled only while it is known to be our child, and so to have that pid. */
    if (waitpid(witness->pid, NULL, WNOHANG) == 0) {
        kill(witness->pid, SIGKILL);
        waitpid(witness->pid, NULL, 0);
    }
    witness->pid = 0;
}

/* Takes every waiting instance of the signal. Returns the first one's sender, or NOBODY. */
static int take_signal(int signal_number, long nanoseconds)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, signal_number);
    siginfo_t info;
    if (sigtimedwait(&wanted, &info, &(struct timespec){.tv_nsec = nanoseconds}) < 0)
        return NOBODY;
    while (sigtimedwait(&wanted, NULL, &(struct timespec){0}) > 0)
        continue;
    return info.si_pid;
}

bool witness_saw(const struct witness *witness, int signal_number, int sender)
{
    struct testimony answer = {signal_number, NOBODY};
    if (!witness->pid || send(witness->socket, &answer, sizeof answer, MSG_NOSIGNAL) < 0)
        return false;
    /* An answer to an earlier question can come late. */
    do {
        if (TEMP_FAILURE_RETRY(recv(witness->socket, &answer, sizeof answer, 0)) != sizeof answer)
            return false;
    } while (answer.signal_number != signal_number);
    /* `timeout` signals this process and then the group, which is one event. */
    if (answer.sender == sender)
        take_signal(signal_number, 0);
    return answer.sender == sender;
}

int witness_main(void)
{
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    for (struct testimony each; recv(STDIN_FILENO, &each, sizeof each, 0) == sizeof each;) {
        each.sender = take_signal(each.signal_number, SPREAD_NANOSECONDS);
        send(STDIN_FILENO, &each, sizeof each, MSG_NOSIGNAL);
    }
    return 0;
}
