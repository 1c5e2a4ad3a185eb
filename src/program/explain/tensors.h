/* Matches the guilty launch's buffers with the tensors that Python variables refer to. */
#pragma once

#include "diagnose/diagnosis.h"

/* `known` is what src/adapters/tensors.py listed, or NULL. Returns an explanation's `tensors`. */
json_t *tensors_match(const struct diagnosis *diagnosis, const json_t *known);

/* The entry of that list for a buffer, or NULL. */
const json_t *tensors_find(const json_t *tensors, uint64_t id);

/* The index of the element at `offset` in the tensor's buffer; only its outermost part can be out
 * of range. JSON null if no element lies there, or if `tensor` is NULL. */
json_t *tensors_index(const json_t *tensor, int64_t offset);

/* The same, if that is one of its elements. */
json_t *tensors_index_within(const json_t *tensor, int64_t offset);

/* The same, and a place in a gap is counted from the nearer row. */
json_t *tensors_index_near(const json_t *tensor, int64_t offset);

double tensors_count_elements(const json_t *tensor);
