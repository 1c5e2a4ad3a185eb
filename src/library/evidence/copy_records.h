/* Turns what checked copies have recorded into incidents. */
#pragma once

#include "evidence/accesses.h"
#include "model/context.h"

/* The device's addresses for a context's copies to report to. */
struct copy_post {
    uint64_t scratch, mailbox;
};

/* Sets them up on first use, with the context current. Zeros if it cannot. Callers take turns. */
struct copy_post copy_records_post(struct context *context);

/* Gives the function, whose `cubin` is the original, its serial number. */
void copy_records_enrol(struct patched_function *function);
void copy_records_withdraw(struct patched_function *function);

/* A graph's node has a ticket from FIRST_NODE_TICKET on, and any other launch this. */
#define FIRST_NODE_TICKET (UINT32_C(1) << 31)
#define RERUN_TICKET UINT32_MAX /* whose records are dropped */
static inline uint32_t copy_ticket_of_launch(uint64_t id)
{
    return id % (FIRST_NODE_TICKET - 1) + 1;
}

/* A tensor descriptor that reaches outside the buffer with this id was made at the stack. */
void copy_records_note_descriptor(uint64_t buffer, uint32_t stack);

/* Whether there is anything to collect.  */
bool copy_records_waiting(void);

/* Reports those of the launches that have finished. Returns whether one caused the fault, which may
 * be NULL.  */
bool copy_records_explain(const struct record_incident *fault);

/* Call it when a GPU core dump has begun, and when its fault has been dealt with. */
void copy_records_note_dump(bool is_under_way);
