/* The program's commands. Each takes the NULL-ended arguments after its name and returns the exit
 * status. */
#pragma once

int command_run(char **arguments);
int command_report(char **arguments);
int command_replay(char **arguments);
int command_doctor(char **arguments);

/* What `run` does once its flags have been taken. */
int run_command(char **command);

/* `replay --plain` on DIR BUFFER OFFSET SIZE, which also tells if the kernel changed those bytes.
 */
int replay_for_helper(char **arguments);

/* What the library, the build and `doctor` ask of the program. Not for users. */
int command_internal(char **arguments);
