/* One frame of a record file, checked and unpacked. Its strings point into the frame's bytes. */
#pragma once

#include "diagnose/diagnose.h"

struct launch {
    struct record_launch raw;
    const char *name;
    uint32_t parameter_count;
    const unsigned char *layout; /* unaligned; read it with incident_parameter */
    const unsigned char *bytes;
    size_t size;
};

struct allocation {
    struct record_allocation raw;
    const char *name;
};

struct use {
    struct record_use raw;
    const char *api;
    const char *kernel;
};

struct step {
    struct record_step raw;
    const char *api;
    const char *kernel;
};

struct stack_frame {
    uint32_t stack;
    uint64_t return_address;
    struct record_python_frame python;
    const char *function; /* NULL in a native frame */
    const char *file;
};

struct module {
    struct record_module raw;
    const char *path;
};

struct incident {
    enum record_type first; /* RECORD_INCIDENT, RECORD_REPEAT or RECORD_NOTE */
    struct record_repeat repeat;
    const char *note;
    bool is_problem;
    struct record_withdrawal withdrawal;     /* zero without one */
    struct record_failed_allocation failure; /* zero without one */

    struct record_incident raw;
    const char *api;
    const char *test;
    const char *evidence_file;
    const char *dump; /* a fault's evidence file, or an access's dump; NULL or empty without one */
    struct record_site site;
    const char *site_function; /* NULL without a site */
    struct record_site other_site;
    bool has_other_site;
    struct record_other other;
    const char *other_api, *other_kernel; /* NULL without one */
    const char *explanation;              /* NULL if no helper was asked for one */

    struct launch *launches;
    struct allocation *allocations;
    struct use *uses;
    struct record_view *views;
    struct record_view tensor; /* zero without one */
    struct step *steps;
    struct stack_frame *frames;
    struct module *modules;
    size_t launch_count, allocation_count, use_count, view_count, step_count, frame_count,
        module_count;
};

/* Call incident_release afterwards, whatever this returns. */
bool incident_parse(struct incident *incident, const unsigned char *items, size_t size,
                    char problem[DIAGNOSE_PROBLEM_SIZE]);
void incident_release(struct incident *incident);

/* The parameter lies within the launch's bytes. */
struct record_parameter incident_parameter(const struct launch *launch, uint32_t index);

/* NULL if the frame holds none with that id. */
const struct allocation *incident_allocation(const struct incident *incident, uint64_t id);
