/* Rules of the order between streams. */
#include "rules.h"

/* Whether a kernel in `later` waits for one that was launched before it in `earlier`. */
static void check_order(CUstream earlier, CUstream later, bool waits)
{
    *board = (struct board){0};
    hold(earlier);
    OK(launch_count(MARK(0), later));
    EQUAL(waits ? stays_below(board->marks, 1) : reaches(board->marks, 1), true);
    open_gate();
    OK(cuCtxSynchronize());
    EQUAL(board->marks[0], 1);
}

RULE(the_legacy_stream_and_blocking_streams_wait_for_each_other)
{
    check_order(new_stream(0), CU_STREAM_LEGACY, true);
    check_order(CU_STREAM_LEGACY, new_stream(0), true);
    check_order(CU_STREAM_PER_THREAD, CU_STREAM_LEGACY, true);
    check_order(CU_STREAM_LEGACY, CU_STREAM_PER_THREAD, true);
}

RULE(other_streams_run_on_their_own)
{
    check_order(new_stream(CU_STREAM_NON_BLOCKING), CU_STREAM_LEGACY, false);
    check_order(CU_STREAM_LEGACY, new_stream(CU_STREAM_NON_BLOCKING), false);
    check_order(new_stream(0), new_stream(0), false);
    check_order(new_stream(0), CU_STREAM_PER_THREAD, false);
}

RULE(an_empty_legacy_stream_is_busy_while_a_blocking_one_is)
{
    hold(new_stream(CU_STREAM_NON_BLOCKING));
    WORKS(cuStreamQuery(CU_STREAM_LEGACY));
    hold(new_stream(0));
    FAILS(cuStreamQuery(CU_STREAM_LEGACY), NOT_READY);
    open_gate_soon();
    OK(cuStreamSynchronize(CU_STREAM_LEGACY));
    EQUAL(board->gate, 1);
}

RULE(an_empty_blocking_stream_is_idle_while_the_legacy_one_is_busy)
{
    CUstream stream = new_stream(0);
    hold(CU_STREAM_LEGACY);
    WORKS(cuStreamQuery(stream));
    WORKS(cuStreamSynchronize(stream));
    open_gate();
}

RULE(a_stream_can_wait_for_a_value)
{
    CUstream blocking = new_stream(0), independent = new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuStreamWaitValue32(blocking, MARK(0), 1, CU_STREAM_WAIT_VALUE_EQ));
    OK(cuStreamWriteValue32(NULL, MARK(1), 5, 0));
    EQUAL(stays_below(&board->marks[1], 5), true);
    FAILS(cuStreamQuery(NULL), NOT_READY);
    OK(cuStreamWriteValue32(independent, MARK(0), 1, 0));
    OK(cuStreamSynchronize(NULL));
    EQUAL(board->marks[1], 5);
}

RULE(a_wait_for_an_event_keeps_the_record_that_it_saw)
{
    CUstream first = new_stream(0), second = new_stream(0);
    CUevent event;
    OK(cuEventCreate(&event, 0));
    WORKS(cuEventQuery(event));
    hold(first);
    OK(cuEventRecord(event, first));
    FAILS(cuEventQuery(event), NOT_READY);
    OK(cuStreamWaitEvent(second, event, 0));
    OK(cuEventRecord(event, new_stream(0)));
    OK(cuEventSynchronize(event));
    OK(launch_count(MARK(0), second));
    EQUAL(stays_below(board->marks, 1), true);
    open_gate();
    EQUAL(reaches(board->marks, 1), true);
}

static void wait_for_gate(void *unused)
{
    (void)unused;
    reaches(&board->gate, 1);
}

RULE(a_host_function_holds_its_stream_up)
{
    CUstream stream = new_stream(0);
    OK(cuLaunchHostFunc(stream, wait_for_gate, NULL));
    OK(launch_count(MARK(0), stream));
    EQUAL(stays_below(board->marks, 1), true);
    open_gate();
    EQUAL(reaches(board->marks, 1), true);
}

RULE(a_destroyed_stream_finishes_its_work)
{
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    unsigned long long id, next_id;
    OK(cuStreamGetId(stream, &id));
    hold(stream);
    OK(launch_count(MARK(0), stream));
    OK(cuStreamDestroy(stream));
    OK(cuStreamGetId(new_stream(0), &next_id));
    EQUAL(next_id != id, true);
    open_gate_soon();
    OK(cuCtxSynchronize());
    EQUAL(board->marks[0], 1);
}

RULE(a_wait_for_the_primary_context_covers_its_green_contexts)
{
    CUdevResource all;
    CUdevResourceDesc description;
    CUgreenCtx green, found;
    CUcontext part;
    CUstream stream;
    OK(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
    OK(cuDevResourceGenerateDesc(&description, &all, 1));
    OK(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    OK(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));
    OK(cuStreamGetCtx(stream, &part));
    OK(cuCtxPushCurrent(part));
    WORKS(cuStreamGetGreenCtx(CU_STREAM_LEGACY, &found));
    EQUAL(found == green, true);
    OK(cuCtxPopCurrent(&part));
    WORKS(cuStreamGetGreenCtx(CU_STREAM_LEGACY, &found));
    EQUAL(found == NULL, true);
    hold(stream);
    open_gate_soon();
    OK(cuCtxSynchronize());
    EQUAL(board->gate, 1);
}
