/* Turns flags into GPUGUARD_* variables, which is how they reach this process and its children. */
#pragma once

#include <stdbool.h>

/* Takes the flags off the front of `*arguments`, and a "--" after them. For `report`, flags may
 * also follow the operands, and only those that shape a report are allowed. On a bad flag it
 * complains and returns false. --help prints the help and ends the program. */
bool arguments_take_flags(char ***arguments, bool for_report);

/* A nested gpuguard must not write over the files of the one that started it. The outer one marks
 * its destinations, and the inner one forgets those that it only inherited. */
void arguments_mark_destinations(void);
void arguments_forget_marked_destinations(void);

/* Sets the variable of a path option so that it names `path` from any directory and process. */
void arguments_export_path(const char *flag, const char *path);
