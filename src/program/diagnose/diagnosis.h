/* What is known of one incident so far, and the steps that add to it. finding.c runs them in order.
 */
#pragma once

#include "common/kinds.h"
#include "diagnose/incident.h"
#include "diagnose/sass.h"
#include "diagnose/text.h"

enum precision { PRECISION_NONE, PRECISION_PAGE, PRECISION_BYTE };
enum side { SIDE_BEFORE, SIDE_INSIDE, SIDE_AFTER };

enum {
    NEAR_DISTANCE =
        4 << 20,     /* an address this close to a buffer is its own, whatever the arguments */
    LIST_LIMIT = 32, /* candidates and arguments in a finding */
    PARAMETER_LIMIT = 64,
};

/* Eight aligned bytes of a launch's parameters, which may be a pointer. */
struct argument {
    uint32_t index;
    uint32_t offset; /* in the parameter bytes */
    uint32_t within; /* the offset in this argument */
    bool in_struct;
    uint64_t value;
    const struct allocation *buffer; /* that it points into or beside; may be NULL */
};

/* The faulting instruction and its thread. */
struct site {
    json_t *stack;      /* NULL when there is no site */
    json_t *parameters; /* the kernel's, from its debug information; may be NULL */
    const char *function;
    uint64_t offset;
    bool has_block, has_thread;
    uint32_t block[3], thread[3];
    size_t source_count; /* offsets in the parameter bytes that the address was computed from */
    uint32_t sources[SASS_SOURCE_LIMIT];
};

struct diagnosis {
    struct diagnoser *diagnoser;
    const struct incident *incident;
    struct dump *dump;  /* may be NULL */
    uint64_t page_size; /* of a fault page, on the machine that wrote the record */
    unsigned address_bits;

    const struct launch *launch; /* the guilty one; may be NULL */
    size_t alike;                /* launches that cannot be told from it, itself included */
    const char *dump_kernel;     /* the kernel that the dump names; may be NULL */
    struct argument *arguments;  /* of `launch` */
    size_t argument_count;
    bool maybe_elsewhere; /* another process can be guilty, so no launch is */

    enum kind kind;
    enum incident_access access;
    enum precision precision;
    uint64_t address;
    uint64_t size;   /* 0 if not known */
    uint64_t inside; /* bytes of the access that came before `address`, within the buffer */
    uint64_t limit;  /* 0 if not known */
    struct site site;
    struct site other_site;         /* of a race or a barrier within one kernel */
    const struct allocation *owner; /* may be NULL */
    bool inferred;
    const struct argument *pointer; /* the argument that led to the address; may be NULL */

    json_t *explanation; /* from the helper process; may be NULL */
    json_t *parameters;  /* of `launch`; set only for a finding */
    json_t *candidates, *hints, *notes;
};

/* finding.c. Returns NULL for an incident that is no finding. `directory` is empty or ends in '/'.
 */
json_t *finding_make(struct diagnoser *diagnoser, const struct record_header *header,
                     const char *directory, const struct incident *incident);

/* The same steps, but it shows `inspector` the diagnosis and writes no finding. */
void finding_inspect(struct diagnoser *diagnoser, const char *directory,
                     const struct incident *incident, struct diagnose_inspector inspector);

/* explanation.c. The site is the rerun's and the origin is the bad value's buffer; either may be
 * NULL. An entry is a buffer's in the list `values` or `tensors`. The keys are all that the finding
 * gets from the helper, but for the origin's allocation. */
void explanation_open(struct diagnosis *diagnosis);
const json_t *explanation_site(const struct diagnosis *diagnosis);
const struct allocation *explanation_origin(const struct diagnosis *diagnosis);
/* The same, if the origin is a pointer. */
const struct allocation *explanation_pointer_table(const struct diagnosis *diagnosis);
json_t *explanation_entry(const struct diagnosis *diagnosis, const char *list,
                          const struct allocation *buffer);
json_t *explanation_keys(const struct diagnosis *diagnosis);
void explanation_add_notes(struct diagnosis *diagnosis);

/* launches.c: sets the guilty launch and its arguments, or lists the candidates. */
void launches_choose(struct diagnosis *diagnosis);
json_t *launches_guilty_json(const struct diagnosis *diagnosis);
uint64_t launches_thread_count(const struct launch *launch);

/* parameters.c: needs a guilty launch, and the site if there will be one. */
json_t *parameters_json(const struct diagnosis *diagnosis);

/* crash.c: reads the kind of fault, its site and its exact address out of the dump. */
void crash_examine(struct diagnosis *diagnosis);

/* site.c: fills in the function and the device call stack. `lane` may be NULL. */
void site_from_dump(struct diagnosis *diagnosis, uint64_t pc, const struct dump_lane *lane);
void site_from_cubin(struct diagnosis *diagnosis, const char *path);
void site_from_rerun(struct diagnosis *diagnosis, const json_t *found);
json_t *site_json(const struct site *site);

/* buffers.c. `launch` may be NULL, which stands for the time of the incident. */
const struct allocation *buffers_at(const struct incident *incident, const struct launch *launch,
                                    uint64_t address);
bool buffers_was_freed(const struct allocation *buffer, const struct launch *launch);
bool buffers_in_territory(const struct allocation *buffer, uint64_t address);
enum side buffers_side(const struct allocation *buffer, uint64_t address);
uint64_t buffers_distance(const struct allocation *buffer, uint64_t address);
json_t *buffers_json(const struct diagnosis *diagnosis, const struct allocation *buffer,
                     const struct argument *argument);

/* uses.c: adds `last_use`, `possible_use` and `unwritten` to a buffer's JSON. */
void uses_add(json_t *object, const struct diagnosis *diagnosis, const struct allocation *buffer);
/* Whether a graph's copy wrote it last, from a source that has changed since the capture. */
bool uses_source_changed(const struct diagnosis *diagnosis, const struct allocation *buffer);

/* owner.c: turns an address in global memory into a buffer and a kind. */
void owner_classify(struct diagnosis *diagnosis);

/* The first argument of the guilty launch that points to `buffer`, or NULL. */
const struct argument *owner_argument(const struct diagnosis *diagnosis,
                                      const struct allocation *buffer);

/* race.c: races between streams, and races and barriers within a kernel. The JSON is null if there
 * is no other side. */
const char *race_hint(const struct diagnosis *diagnosis);
json_t *race_other_json(const struct diagnosis *diagnosis);

/* view.c. A tensor is as in a finding, but has no place. The finding's view is null if there is
 * none. */
json_t *view_tensor(const struct record_view *view);
void view_find_pointer(struct diagnosis *diagnosis);
json_t *view_json(const struct diagnosis *diagnosis);

/* trail.c. The elements are null unless a framework has given the buffer's layout. */
json_t *trail_json(const struct diagnosis *diagnosis);
json_t *trail_elements_json(const struct diagnosis *diagnosis);
void trail_say(char **text, const struct diagnosis *diagnosis);

/* hints.c */
void hints_add(struct diagnosis *diagnosis);

/* The element size at which the address is where a signed 32-bit index into `buffer` wraps to, 1
 * for a byte offset; 0 if there is none. */
uint64_t hints_wrap_unit(const struct diagnosis *diagnosis, const struct allocation *buffer);

/* summary.c */
json_t *summary_json(const struct diagnosis *diagnosis);

/* The note for a frame that holds a failed allocation. */
json_t *summary_failed_allocation(struct diagnoser *diagnoser, const struct incident *incident);
