/* Describes the view that an access has left. */
#include "diagnose/diagnosis.h"

json_t *view_tensor(const struct record_view *view)
{
    json_t *shape = json_array(), *strides = json_array();
    for (uint32_t i = 0; i < view->rank; i++) {
        json_array_append_new(shape, json_integer((json_int_t)view->shape[i]));
        json_array_append_new(strides, json_integer((json_int_t)view->strides[i]));
    }
    return json_pack("{so so so so sI}", "name", diagnose_text(view->name), "dtype",
                     diagnose_text(view->dtype), "shape", shape, "strides", strides, "item_size",
                     (json_int_t)view->item_size);
}

void view_find_pointer(struct diagnosis *diagnosis)
{
    for (size_t i = diagnosis->argument_count; diagnosis->incident->view_count && i-- > 0;) {
        if (diagnosis->arguments[i].value == diagnosis->incident->views->address)
            diagnosis->pointer = &diagnosis->arguments[i];
    }
}

json_t *view_json(const struct diagnosis *diagnosis)
{
    static const char *const explained[] = {"index", "neighbour"};
    const struct record_view *view = diagnosis->incident->views;
    if (!view || !diagnosis->owner)
        return json_null();
    json_t *object = view_tensor(view), *found = json_object_get(diagnosis->explanation, "view");
    json_object_set_new(object, "offset",
                        json_integer((json_int_t)(view->address - diagnosis->owner->raw.address)));
    if (field_text(found, "name"))
        json_object_set(object, "name", json_object_get(found, "name"));
    for (size_t i = 0; i < COUNT_OF(explained); i++)
        json_object_set(object, explained[i], json_object_get(found, explained[i]) ?: json_null());
    return object;
}
