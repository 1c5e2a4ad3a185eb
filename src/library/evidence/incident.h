/* Puts the evidence for one error into a record frame, and has it reported. */
#pragma once

#include "evidence/explain.h"
#include "evidence/uses.h"
#include "record/frame.h"

struct incident {
    struct record_incident facts; /* may be changed until it is published */
    struct frame frame;
    int64_t offset; /* where it was last written; 0 if that failed */
    uint64_t key;   /* incidents with one key are repeats of each other */
    struct uses_launch *launches;
    struct explain_kernel *kernels; /* one for each launch */
    uint32_t launch_count;
    uint32_t *stacks;
    size_t stack_count;
};

/* `api` and `evidence_file` may be NULL. */
void incident_begin(struct incident *incident, struct record_incident facts, const char *api,
                    const char *evidence_file);

/* These three need the state lock. A launch brings the buffers among its arguments along. */
void incident_add_allocation(struct incident *incident, const struct allocation *allocation);
void incident_add_launch(struct incident *incident, const struct operation *launch);
void incident_add_node(struct incident *incident, const struct operation *launch,
                       const struct replay *replay, const struct replay_node *node);

/* Writes it, and returns once it is on disk, explained and, with no runner, printed. Under
 * --halt-on-error it may not return. Hold no lock past the damage lock. */
void incident_publish(struct incident *incident);

/* Writes a preliminary fault, which never halts the process. The next fault that is published
 * replaces it. incident_withdraw takes it back, if there is one. Hold the fault lock. */
void incident_announce(struct incident *incident);
void incident_withdraw(void);

bool incident_was_published(uint64_t key);

/* Whether any has been published, as new or as a repeat, since incidents_show_recent. That writes
 * the reports of the first few unsuppressed ones to the file, and returns whether there were any.
 */
bool incidents_are_recent(void);
bool incidents_show_recent(int file);

/* Errors so far, repeats included; and the different ones not known to be suppressed. */
uint64_t incidents_seen(void);
uint64_t incidents_unsuppressed(void);

/* Lets what the program has printed come before the summary. */
void incidents_flush_output(void);

/* Has the summary printed if there is no runner, and returns the status to exit with. Only the
 * first call prints. Safe in a signal handler. */
int incidents_conclude(int status);

/* Ends a process that cannot or must not go on after an error. */
_Noreturn void incidents_halt(void);

/* With no runner, keeps a crash from costing the summary and the exit status. Leaves a handler of
 * the program's own alone. */
void incidents_survive_crash(void);

/* Whether the CPU can read the address. */
bool incident_address_is_host(uint64_t address);
