/* Learns the dtype and shape of each tensor that PyTorch makes, which its allocator is not told. */
#pragma once

#include "common/record.h"

void torch_layouts_start(void);

/* Of the tensor of this size that the thread is allocating, to free; or NULL. */
struct record_view *torch_layouts_take(uint64_t size);
