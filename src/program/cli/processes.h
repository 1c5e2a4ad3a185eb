/* What /proc says about the processes around this one. */
#pragma once

/* A name for process `pid` that no other process has had, to free. Its first
 * PROCESSES_JOB_NAME_LENGTH bytes are shared by the processes under one LD_PRELOAD=... command. */
enum { PROCESSES_JOB_NAME_LENGTH = 16 };
char *processes_writer_name(int pid);

/* Signals this process's own children, adopted ones included. */
void processes_signal_children(int signal_number);
