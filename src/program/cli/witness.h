/* Tells a signal that was sent to this process alone from one sent to its whole process group.
 *
 * The kernel does not say which it was. So a second process in the group does nothing but wait to
 * be asked whether it got the signal too. */
#pragma once

#include <stdbool.h>

struct witness {
    int pid; /* 0 once it is stopped, or if it could not be started */
    int socket;
};

/* Call it with the signals of interest blocked. */
struct witness witness_start(void);
void witness_stop(struct witness *witness);

/* Whether the witness got that signal from that process too. It then forgets the signal. */
bool witness_saw(const struct witness *witness, int signal_number, int sender);

/* The witness's own main function. */
int witness_main(void);
