/* The pinned sources of copies that the program has yet to wait for, as they were at the call. */
#include "checks/staging/sources.h"

#include "base/fatal.h"
#include "base/platform.h"
#include "checks/staging/watch.h"
#include "evidence/publish.h"
#include "evidence/sample.h"
#include "heap/heap.h"
#include "record/journal.h"
#include "stacks/stacks.h"

#include <stdlib.h>
#include <utlist.h>

enum { SOURCE_LIMIT = 256 }; /* past it, the oldest copy is judged early */

struct source {
    struct sample *sample;
    struct order_point copy;
    const char *api;
    uint32_t stack;
    struct source *prev, *next;
};

static struct source *sources; /* oldest first */
static unsigned source_count;

static void report(const struct source *source, uint64_t changed)
{
    const struct allocation *buffer = heap_find(changed);
    buffer = buffer && buffer->facts.id == source->sample->home ? buffer : NULL;
    struct incident incident;
    incident_begin(&incident,
                   (struct record_incident){
                       .type = INCIDENT_RACE,
                       .flags = INCIDENT_HAS_ADDRESS | INCIDENT_BY_HOST,
                       .access = ACCESS_WRITE,
                       .address = changed,
                       .allocation = buffer ? buffer->facts.id : 0,
                       .stack = source->stack,
                       .device = source->copy.stream->context->device->ordinal,
                       .span_start = source->sample->address,
                       .span_end = source->sample->address + source->sample->length,
                   },
                   source->api, NULL);
    incident_add_allocation(&incident, buffer);
    uint32_t writer = watch_writer(source->copy.serial);
    if (writer)
        incident_add_other(&incident,
                           (struct record_other){.stack = writer, .access = ACCESS_WRITE},
                           RECORD_HOST, NULL);
    incident.key = hash_mix(incident.key, source->stack);
    incident_publish(&incident);
}

static struct source *take(struct source *source)
{
    DL_DELETE(sources, source); /* NOLINT(clang-analyzer-core.NullDereference): it is on the list */
    source_count--;
    return source;
}

static void release(struct source *source)
{
    sample_drop(source->sample);
    free(source);
}

/* They may know that a byte is not needed, and no user could change them. The sweep meets one under
 * torch.linalg.eig. */
bool sources_are_librarys(uint32_t stack)
{
    static const char *const libraries[] = {"libcublas",           "libcudnn", "libcusolver",
                                            "libcusparse",         "libcufft", "libnccl",
                                            "libtorch_cuda_linalg"};
    return stacks_called_from(stack, libraries, LENGTH(libraries));
}

static void judge(struct source *source)
{
    uint64_t changed = sample_first_change(take(source)->sample);
    if (changed && !sources_are_librarys(source->stack))
        report(source, changed);
    release(source);
}

static struct source *newest_within(struct span span)
{
    struct source *source = sources ? sources->prev : NULL;
    while (source && !span_overlaps(span, source->sample->address, source->sample->length))
        source = source == sources ? NULL : source->prev;
    return source;
}

/* A staging buffer may be refilled once more, and get its first contents back before the wait. */
void sources_add(struct span span, const struct operation *copy)
{
    struct sample *sample = sample_take(span);
    if (!sample)
        return;
    struct source *source = calloc_or_die(1, sizeof *source);
    *source = (struct source){
        sample, {copy->fence.stream, copy->serial}, copy->api, .stack = copy->stack};
    struct source *earlier = newest_within(span);
    DL_APPEND(sources, source);
    source_count++;
    if (settings.checks & CHECK_STREAMS && !sources_are_librarys(copy->stack))
        watch_source(span, copy);
    if (earlier && sample_first_change(earlier->sample))
        judge(earlier);
    if (source_count > SOURCE_LIMIT)
        judge(sources);
}

/* Other threads run while one is reported, so each search starts at the front. */
void sources_judge_awaited(void)
{
    for (;;) {
        struct source *source = sources;
        while (source && !order_precedes_all(source->copy))
            source = source->next;
        if (!source)
            return;
        judge(source);
    }
}

void sources_judge_all(void)
{
    while (sources)
        judge(sources);
}

void sources_forget(const struct context *context)
{
    struct source *source, *next;
    DL_FOREACH_SAFE (sources, source, next) {
        if (!context || source->copy.stream->context == context)
            release(take(source));
    }
}
