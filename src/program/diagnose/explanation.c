/* Brings what the explaining helper found into a finding.
 *
 * The helper's JSON names a buffer by its id, under `allocation`. Any key can be missing:
 *
 *     origin         as in a finding
 *     values         a list: for each buffer of integers, its `values` as in a finding
 *     rerun          as in a finding, and the `site` that the rerun gave
 *     tensors        a list: for each buffer that a variable refers to, its `tensor`
 *     signatures     a list: the parameters of each Triton kernel that has the guilty one's name
 *     view           its `name`, `index` and `neighbour`, as in a finding
 *     saved_launch, index, assertion, assertion_place      as in a finding
 *     notes          sentences
 */
#include "diagnose/diagnosis.h"

static json_t *member(const struct diagnosis *diagnosis, const char *key)
{
    return json_object_get(diagnosis->explanation, key);
}

static uint64_t buffer_id(const json_t *object)
{
    return (uint64_t)field_number(object, "allocation");
}

/* A copy of the object without one key; JSON null for anything but an object. */
static json_t *without(json_t *object, const char *key)
{
    if (!json_is_object(object))
        return json_null();
    json_t *copy = json_copy(object);
    json_object_del(copy, key);
    return copy;
}

void explanation_open(struct diagnosis *diagnosis)
{
    const char *text = diagnosis->incident->explanation;
    diagnosis->explanation = text ? json_loads(text, 0, NULL) : NULL;
}

const json_t *explanation_site(const struct diagnosis *diagnosis)
{
    const json_t *site = json_object_get(member(diagnosis, "rerun"), "site");
    return json_is_array(json_object_get(site, "stack")) ? site : NULL;
}

const struct allocation *explanation_origin(const struct diagnosis *diagnosis)
{
    return incident_allocation(diagnosis->incident, buffer_id(member(diagnosis, "origin")));
}

const struct allocation *explanation_pointer_table(const struct diagnosis *diagnosis)
{
    return field_is(member(diagnosis, "origin"), "kind", "pointer") ? explanation_origin(diagnosis)
                                                                    : NULL;
}

json_t *explanation_entry(const struct diagnosis *diagnosis, const char *list,
                          const struct allocation *buffer)
{
    size_t i;
    json_t *entry;
    json_array_foreach (member(diagnosis, list), i, entry) {
        if (buffer_id(entry) == buffer->raw.id)
            return without(entry, "allocation");
    }
    return json_null();
}

void explanation_add_notes(struct diagnosis *diagnosis)
{
    if (diagnosis->incident->raw.flags & INCIDENT_EXPLAINING)
        text_add(diagnosis->notes, "The process ended before gpuguard had looked for the cause.");
    else if (diagnosis->incident->explanation && !json_is_object(diagnosis->explanation))
        text_add(diagnosis->notes,
                 "The cause was not looked for: the helper process failed or ran out of time.");
    size_t i;
    json_t *note;
    json_array_foreach (member(diagnosis, "notes"), i, note) {
        if (json_is_string(note))
            json_array_append(diagnosis->notes, note);
    }
}

json_t *explanation_keys(const struct diagnosis *diagnosis)
{
    static const char *const copied[] = {"index", "assertion", "assertion_place", "saved_launch"};
    json_t *origin = explanation_origin(diagnosis) ? member(diagnosis, "origin") : NULL;
    json_t *rerun = explanation_site(diagnosis) ? member(diagnosis, "rerun") : NULL;
    json_t *keys = json_pack("{so so}", "origin", without(origin, "allocation"), "rerun",
                             without(rerun, "site"));
    for (size_t i = 0; i < COUNT_OF(copied); i++)
        json_object_set(keys, copied[i], member(diagnosis, copied[i]) ?: json_null());
    /* The helper may have had to guess a buffer. */
    if (!diagnosis->owner)
        json_object_set_new(keys, "index", json_null());
    return keys;
}
