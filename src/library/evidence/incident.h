/* Puts the evidence for one error into a record frame. */
#pragma once

#include "evidence/explain.h"
#include "evidence/uses.h"
#include "record/frame.h"

struct incident {
    struct record_incident facts; /* may be changed until it is published */
    struct frame frame;
    int64_t offset;   /* where it was last written; 0 if that failed */
    uint64_t key;     /* incidents with one key are repeats of each other */
    uint64_t reach;   /* outside the buffer that it lies beside */
    bool unexplained; /* an earlier incident of its launch has had the same cause */
    struct uses_launch *launches;
    struct explain_kernel *kernels; /* one for each launch */
    uint32_t launch_count;
    uint32_t *stacks;
    size_t stack_count;
};

/* `api` and `evidence_file` may be NULL. */
void incident_begin(struct incident *incident, struct record_incident facts, const char *api,
                    const char *evidence_file);

/* A launch brings the buffers among its arguments along. */
void incident_add_allocation(struct incident *incident, const struct allocation *allocation);
void incident_add_launch(struct incident *incident, const struct operation *launch);
void incident_add_node(struct incident *incident, const struct operation *launch,
                       const struct replay *replay, const struct replay_node *node);

/* The access met the buffer's mark that has this stack. */
void incident_note_mark(struct record_incident *facts, const struct allocation *buffer,
                        uint32_t stack);

/* `kernel` may be NULL. */
void incident_add_other(struct incident *incident, struct record_other other, const char *api,
                        const char *kernel);

void incident_add_step(struct incident *incident, struct record_step step, const char *api,
                       const char *kernel);

/* Adds who last wrote each buffer of its launches. Slow. */
void incident_add_uses(struct incident *incident);

/* Brings the frame up to date with `facts`, and adds the stacks that it mentions. */
void incident_complete(struct incident *incident);

/* Frees what it holds. Publishing or announcing it does that. */
void incident_release(struct incident *incident);

/* Whether the CPU can read the address. */
bool incident_address_is_host(uint64_t address);
