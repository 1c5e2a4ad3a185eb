/* Keeps checks and waits out of the spans that a program times with events. */
#include "checks/timing.h"

#include "heap/canaries.h"
#include "model/events.h"
#include "record/journal.h"

/* A span with more launches is a whole step, and is checked as usual from there on. */
enum { SPARED_LAUNCHES = 16 };

static _Atomic uint64_t readings;

void timing_was_read(void)
{
    if (readings++ == 0)
        journal_note("The program timed work with events. Those times include gpuguard's checks, "
                     "except in short spans that it repeats.");
}

/* Events are taken to come in pairs. */
void timing_event_recorded(CUevent event, struct stream *stream)
{
    if (!readings || !stream_takes_work(stream) || settings.thorough || settings.halt_on_error ||
        !events_can_time(event))
        return;
    state_lock();
    bool ends_span = stream->timing.open && stream->timing.reading == readings;
    stream->timing = (struct stream_timing){readings, SPARED_LAUNCHES, !ends_span};
    bool due = ends_span && canaries_unchecked(stream);
    state_unlock();
    if (due)
        canaries_flush_unlocked(stream);
}

bool timing_spares_launch(struct stream *stream)
{
    if (!stream->timing.launches_left || stream->timing.reading != readings)
        return false;
    stream->timing.launches_left--;
    return true;
}
