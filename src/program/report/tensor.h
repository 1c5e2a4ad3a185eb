/* Puts a framework's tensor into words. Each returns a string to free. */
#pragma once

#include <jansson.h>

/* "k, a bfloat16 tensor of shape (512, 16, 64)" */
char *tensor_describe(const json_t *tensor);
char *tensor_describe_view(const json_t *view);

/* "k[600, 0, 0]" */
char *tensor_element(const json_t *tensor, const json_t *index);
