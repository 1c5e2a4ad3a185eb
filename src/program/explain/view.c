/* Names the view that an access has left, and the tensor that it went into. */
#include "explain/view.h"

#include "explain/tensors.h"
#include "report/finding.h"

#include <math.h>

static json_t *placed(const struct record_view *view)
{
    json_t *tensor = view_tensor(view);
    json_object_set_new(tensor, "address", json_integer((json_int_t)view->address));
    return tensor;
}

static bool is_same(const json_t *a, const json_t *b)
{
    static const char *const keys[] = {"address", "item_size", "shape", "strides"};
    bool same = true;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        same &= json_equal(field(a, keys[i]), field(b, keys[i]));
    return same;
}

/* The smallest that holds the address. Of equal ones, the first has the best name. */
static json_t *find_neighbour(const json_t *tensors, uint64_t address)
{
    json_t *tensor, *neighbour = json_null();
    double fewest = INFINITY;
    size_t i;
    json_array_foreach (tensors, i, tensor) {
        json_t *index = tensors_index_within(
            tensor, (int64_t)(address - (uint64_t)field_number(tensor, "address")));
        if (json_is_array(index) && tensors_count_elements(tensor) < fewest) {
            fewest = tensors_count_elements(tensor);
            json_decref(neighbour);
            neighbour = json_pack("{sO sO}", "name", field(tensor, "name"), "index", index);
        }
        json_decref(index);
    }
    return neighbour ?: json_null();
}

json_t *view_explain(const struct diagnosis *diagnosis, const json_t *known)
{
    const struct incident *incident = diagnosis->incident;
    json_t *view = placed(incident->views), *tensors = json_array(), *tensor;
    const json_t *name = NULL;
    size_t i;
    json_array_foreach (known, i, tensor) {
        if (!is_same(tensor, view))
            json_array_append(tensors, tensor);
        else if (!name && field_true(tensor, "own"))
            name = field(tensor, "name");
    }
    for (i = 1; i < incident->view_count; i++)
        json_array_append_new(tensors, placed(&incident->views[i]));
    json_t *found = json_pack(
        "{sO? so so}", "name", name, "index",
        tensors_index_near(view, (int64_t)(diagnosis->address - incident->views->address)),
        "neighbour", find_neighbour(tensors, diagnosis->address));
    json_decref(tensors);
    json_decref(view);
    return found;
}
