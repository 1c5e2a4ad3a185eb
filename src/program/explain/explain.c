/* The explaining helper: looks for the cause of one finding while the program waits. */
#include "explain/explain.h"

#include "common/paths.h"
#include "explain/client.h"
#include "explain/collision.h"
#include "explain/origin.h"
#include "explain/tensors.h"
#include "explain/view.h"
#include "process/child.h"
#include "replay/gpu.h"
#include "report/finding.h"
#include "report/words.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

struct job {
    const struct options *options;
    const char *save_directory;
    char *run_directory;
    long long deadline; /* of the reruns, by child_milliseconds */
    json_t *result, *notes;
};

/* Per-access checks see neither an assert nor which device a buffer is on. */
static bool lacks_line(const struct diagnosis *diagnosis)
{
    return kind_table[diagnosis->kind].traits & KIND_RECURS && !diagnosis->site.stack &&
           diagnosis->kind != KIND_DEVICE_ASSERT && diagnosis->kind != KIND_WRONG_DEVICE;
}

static void save(struct job *job, const struct inputs *inputs)
{
    struct saved_launch launch;
    long long start = child_milliseconds();
    const char *problem = capture_begin(&launch, inputs, job->options);
    char *directory = problem ? NULL : paths_make_directory(job->save_directory, "launch-");
    if (directory && capture_write_all(directory, &launch, inputs)) {
        json_object_set_new(job->result, "saved_launch", diagnose_text(directory));
        json_array_extend(job->notes, launch.missing);
    } else {
        text_add(job->notes, "The launch was not saved in %s: %s.", job->save_directory,
                 problem ?: strerror(errno));
        if (directory)
            paths_remove_tree(directory);
    }
    free(directory);
    capture_release(&launch);
    job->deadline += child_milliseconds() - start;
}

static void find_line(struct job *job, struct rerun *rerun)
{
    bool was_thorough = rerun->thorough;
    rerun->thorough = true;
    enum rerun_outcome outcome = rerun_unchanged(rerun);
    if (outcome == RERUN_SAME) {
        json_object_set(job->result, "rerun", rerun->found);
    } else if (outcome == RERUN_IMPOSSIBLE) {
        text_add(job->notes, "The launch could not be run again for its line: %s.", rerun->problem);
        /* Values can be tested without per-access checks. */
        rerun->thorough = was_thorough;
        rerun->unchanged = RERUN_NOT_TRIED;
    } else {
        text_add(job->notes, "Run again on copies of its buffers, the launch did not go wrong in "
                             "the same place.");
    }
}

/* The driver prints its text, and gives it to nobody. */
static void find_assertion(struct job *job, struct rerun *rerun)
{
    if (rerun_unchanged(rerun) == RERUN_IMPOSSIBLE)
        text_add(job->notes, "The launch could not be run again for the assertion's text: %s.",
                 rerun->problem);
}

/* Zeros in the place of a buffer that was not read can fail another assertion than the program did.
 * Not so if the rerun is clean once a value has been replaced. */
static void add_assertion(struct job *job, const struct rerun *rerun, const json_t *origin)
{
    bool all_read = true;
    for (size_t i = 0; i < rerun->inputs->count; i++)
        all_read &= rerun->inputs->list[i].bytes || rerun->inputs->list[i].freed;
    if (all_read || field_true(origin, "tested"))
        json_object_update(job->result, rerun->assertion);
    else
        text_add(job->notes, "The assertion's text is unknown, as some buffers could not be copied "
                             "for a rerun. The driver prints it with --gpu-dump=off.");
}

static json_t *test_suspects(struct job *job, struct rerun *rerun)
{
    struct suspect suspects[SUSPECT_LIMIT];
    size_t count = suspects_find(rerun->inputs, suspects);
    bool explained_already = rerun->problem != NULL;
    json_t *origin = NULL;
    for (size_t i = 0; i < count && !origin; i++) {
        if (rerun->unchanged == RERUN_NOT_TRIED || rerun->unchanged == RERUN_SAME)
            origin = origin_by_test(rerun, &suspects[i]);
    }
    if (!origin && rerun->problem && !explained_already)
        text_add(job->notes, "The launch could not be run again to test its values: %s.",
                 rerun->problem);
    return origin;
}

/* With an origin, only its own buffer is of interest. */
static json_t *list_values(const struct inputs *inputs, const json_t *origin)
{
    json_t *list = json_array();
    struct integers integers;
    for (const struct input *input = inputs->list; input < inputs->list + inputs->count; input++) {
        if ((!origin || (uint64_t)field_number(origin, "allocation") == input->raw.id) &&
            integers_open(&integers, inputs, input) && integers.unwritten < integers.count)
            json_array_append_new(list, integers_json(&integers));
    }
    return list;
}

static void look_for_cause(struct job *job, const struct inputs *inputs)
{
    const struct diagnosis *diagnosis = inputs->diagnosis;
    struct rerun rerun;
    rerun_open(&rerun, inputs, job->options, job->run_directory, job->deadline);
    if (lacks_line(diagnosis))
        find_line(job, &rerun);
    if (diagnosis->kind == KIND_DEVICE_ASSERT)
        find_assertion(job, &rerun);
    json_t *origin =
        diagnosis->kind == KIND_DATA_RACE ? collision_find(inputs) : origin_by_match(inputs);
    if (kind_table[diagnosis->kind].traits & KIND_BY_DATA) {
        origin = origin ?: test_suspects(job, &rerun);
        json_object_set_new(job->result, "values", list_values(inputs, origin));
    }
    if (rerun.assertion)
        add_assertion(job, &rerun, origin);
    if (origin) {
        const json_t *tensor =
            field(origin, "offset")
                ? tensors_find(inputs->tensors, (uint64_t)field_number(origin, "allocation"))
                : NULL;
        json_object_set_new(origin, "index", tensors_index(tensor, field_number(origin, "offset")));
        json_object_set_new(job->result, "origin", origin);
    }
    rerun_close(&rerun);
}

/* It comes first, since the program's other threads run on meanwhile. */
static void name_tensors(struct job *job, const struct diagnosis *diagnosis)
{
    json_t *known = client_tensors(), *tensors = tensors_match(diagnosis, known);
    json_t *signatures = json_array(), *entry;
    size_t i;
    json_array_foreach (known, i, entry) {
        if (diagnosis->launch && field_is(entry, "kernel", diagnosis->launch->name))
            json_array_append(signatures, field(entry, "parameters"));
    }
    json_object_set_new(job->result, "signatures", signatures);
    if (diagnosis->incident->view_count)
        json_object_set_new(job->result, "view", view_explain(diagnosis, known));
    json_decref(known);
    json_object_set_new(job->result, "tensors", tensors);
    const struct allocation *hit = diagnosis->owner;
    if (hit && diagnosis->precision == PRECISION_BYTE)
        json_object_set_new(job->result, "index",
                            tensors_index(tensors_find(tensors, hit->raw.id),
                                          (int64_t)(diagnosis->address - hit->raw.address)));
}

static void explain(const struct diagnosis *diagnosis, void *context)
{
    struct job *job = context;
    uint32_t traits = kind_table[diagnosis->kind].traits;
    bool recurs = traits & KIND_RECURS && !(diagnosis->incident->raw.flags & INCIDENT_NO_RERUN);
    bool saves = recurs && job->save_directory;
    bool worth_looking = recurs
                             ? lacks_line(diagnosis) || traits & KIND_BY_DATA || !diagnosis->pointer
                             : diagnosis->kind == KIND_DATA_RACE && diagnosis->owner;
    worth_looking &= job->options->explain;
    if (job->options->explain)
        name_tensors(job, diagnosis);
    if (!diagnosis->launch && saves)
        text_add(job->notes, "No launch was saved, as no single one is known to be guilty.");
    if (!diagnosis->launch || !(worth_looking || saves))
        return;

    int device = diagnosis->launch->raw.device;
    client_adopt_devices();
    const char *problem = gpu_load();
    CUresult error = problem ? CUDA_SUCCESS : gpu_start(&device);
    if (problem || error) {
        text_add(job->notes,
                 "The launch's buffers were not read: a helper process cannot use the GPU (%s), "
                 "which may be full or in exclusive mode.",
                 problem ?: gpu_error_name(error));
        return;
    }
    struct inputs inputs;
    inputs_gather(&inputs, diagnosis, device);
    inputs.tensors = field(job->result, "tensors");
    if (saves)
        save(job, &inputs);
    if (worth_looking)
        look_for_cause(job, &inputs);
    inputs_release(&inputs);
}

/* This process has the program's environment, standard streams and ignored signals. */
static void detach_from_program(void)
{
    child_forget_dump_settings();
    unsetenv("CUDA_INJECTION64_PATH");
    unsetenv("PYTEST_CURRENT_TEST");
    /* With one hardware queue in place of eight, each context starts several times sooner. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 1);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGCHLD, SIG_DFL);
    /* Each buffer that is copied holds a descriptor. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    int nothing = open("/dev/null", O_RDWR);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    if (nothing > STDERR_FILENO)
        close(nothing);
}

int explain_main(struct diagnoser *diagnoser, const char *record, uint64_t offset,
                 const struct options *options, const char *save_directory)
{
    client_connect();
    detach_from_program();

    struct job job = {.options = options,
                      .save_directory = save_directory,
                      .run_directory =
                          text_format("%.*s.", (int)(basename(record) - record), record),
                      .deadline = child_milliseconds() + 1000 * EXPLAIN_RERUN_TIME,
                      .notes = json_array()};
    job.result = json_pack("{so}", "notes", job.notes);
    bool sent =
        diagnose_inspect(diagnoser, record, offset, (struct diagnose_inspector){explain, &job}) &&
        client_send_result(job.result);
    json_decref(job.result);
    free(job.run_directory);
    return sent ? 0 : EXIT_GPUGUARD_FAILED;
}
