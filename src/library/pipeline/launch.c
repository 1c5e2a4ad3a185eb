/* Takes the launch of a kernel or a graph through the checks, whichever watcher saw it. */
#include "pipeline/launch.h"

#include "base/platform.h"
#include "evidence/await.h"
#include "evidence/copy_records.h"
#include "evidence/damage.h"
#include "evidence/dump.h"
#include "evidence/fault.h"
#include "evidence/lasting.h"
#include "graphs/capture.h"
#include "graphs/graph.h"
#include "model/modules.h"
#include "pipeline/memory.h"
#include "stacks/stacks.h"

/* For the checks that have launches run alone. */
static struct lock alone = {.rank = LOCK_LAUNCHES};

/* The check of a routine launch runs while the program gets its next launch ready. */
static THREAD_LOCAL struct fence last_check;

static bool is_let_through(struct work *work)
{
    if (checks_run(BEFORE, work))
        return false;
    struct fence check = last_check;
    last_check.stream = NULL;
    if (check.stream && context_alive(check.stream->context))
        await_launch(check, &(bool){false});
    if (checks_run_alone)
        lock_take(&alone);
    return true;
}

static void arm(struct work *work, struct operation *operation)
{
    work->operation = operation;
    operation->stack = work->stack;
    checks_run(DESCRIBED, work);
    lock_take(&work->stream->lock);
    checks_run(ARMING, work);
}

static void record(struct work *work)
{
    log_add(work->operation, work->stream);
    checks_run(LOGGED, work);
}

static CUresult await(struct work *work, struct fence signal)
{
    if (settings.mode == MODE_FAST || !work->operation->checked_at_once) {
        damage_collect(work->context);
        return CUDA_SUCCESS;
    }
    if (signal.stream && stream_await_signal(signal) && !copy_records_waiting()) {
        last_check = work->after;
        return fault_filter(CUDA_SUCCESS);
    }
    CUresult result = await_launch(work->after, &work->blocked);
    if (work->blocked &&
        await_no_more(work->replay ? &work->replay->overran : &work->kernel->overran))
        *(work->replay ? &work->replay->may_block : &work->kernel->may_block) = true;
    damage_collect(work->context);
    return result;
}

/* With no core dump to name the kernel that died, each launch needs a marker of its own. */
static CUresult follow(struct work *work, CUresult result)
{
    struct stream *stream = work->stream;
    struct fence signal = {0};
    work->operation->argument_bytes = work->operation->buffer_count = 0; /* the log has them */
    if ((work->made = result == CUDA_SUCCESS)) {
        if (work->routine && stream_usable(stream))
            signal = stream_signal(stream);
        checks_run(QUEUED, work);
        if (work->replay ? work->replay->may_block : work->kernel->may_block)
            stream_add_host_wait(stream);
        else if (!work->after.stream && ((dump_state() != DUMP_ARMED &&
                                          !(work->kernel && kernel_keeps_overlap(work->kernel))) ||
                                         stream_marks_own_work(stream)))
            stream_mark(stream);
    } else {
        log_void_launch(work->operation->id);
    }
    lock_release(&stream->lock);
    result = work->made ? await(work, signal) : fault_filter(result);
    checks_run(DONE, work);
    if (checks_run_alone)
        lock_release(&alone);
    return result;
}

void launch_begin(struct launch_watch *watch, const struct launch_call *call, CUstream cu_stream,
                  bool per_thread, bool can_swap)
{
    struct stream *stream = call->function ? stream_get(cu_stream, per_thread) : NULL;
    struct context *context = stream ? stream->context : NULL;
    struct work *work = &watch->work;
    *work = (struct work){.kind = WORK_LAUNCH,
                          .api = call->api,
                          .context = context,
                          .stream = stream,
                          .call = call,
                          .can_swap = can_swap};
    if (!context || !context_alive(context)) {
        fault_note_later_use(context);
        return;
    }
    if (can_swap && (work->refusal = lasting_of(context->device)))
        return;
    struct kernel *kernel = work->kernel = modules_kernel(call->function);
    struct operation *launch = &watch->operation;
    uint64_t space[arguments_words(kernel)];
    if (!stream_takes_work(stream)) {
        work->kind = WORK_NODE;
        checks_run(BEFORE, work);
        arguments_describe(launch, call, kernel, space);
        work->operation = launch;
        checks_run(DESCRIBED, work);
        work->operation = NULL;
        watch->tensors =
            pooled_any() ? pooled_list_create(launch->buffers, launch->buffer_count) : NULL;
        return;
    }
    work->stack = stacks_capture_launch(kernel);
    if (!is_let_through(work))
        return;
    arguments_describe(launch, call, kernel, space);
    arm(work, launch);
    journal_header->launches++;
    memory_note_launch();
    record(work);
}

CUresult launch_end(struct launch_watch *watch, CUresult result)
{
    struct work *work = &watch->work;
    if (work->kind == WORK_NODE)
        capture_note_last_node(result == CUDA_SUCCESS ? work->stream : NULL, watch->tensors,
                               &watch->operation);
    result = work->operation ? follow(work, result) : fault_filter(result);
    work->kind = WORK_LAUNCH;
    work->operation = NULL;
    return result;
}

CUresult launch_graph(CUgraphExec executable, CUstream cu_stream, bool per_thread,
                      __typeof__(cuGraphLaunch) *launch)
{
    struct graph *graph = graph_find(executable);
    struct stream *stream = graph ? stream_get(cu_stream, per_thread) : NULL;
    if (!stream || !stream_usable(stream))
        return fault_filter(launch(executable, cu_stream));
    if (lasting_of(stream->context->device))
        return lasting_of(stream->context->device);
    struct work work = {.kind = WORK_GRAPH,
                        .api = "cuGraphLaunch",
                        .stack = stacks_capture(STACK_CALL),
                        .context = stream->context,
                        .stream = stream};
    graph_describe(graph, &work);
    if (!is_let_through(&work))
        return work.refusal;
    graph_update_bounds(graph, &work);
    struct operation operation = {.kind = OPERATION_GRAPH_LAUNCH,
                                  .api = work.api,
                                  .checked_at_once = true,
                                  .replay = work.replay->serial};
    arm(&work, &operation);
    graph_choose(graph, &work);
    record(&work);
    return follow(&work, graph_queue(graph, &work, launch, cu_stream));
}
