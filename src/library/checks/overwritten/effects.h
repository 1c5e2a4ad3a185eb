/* What a graph's replay does to the live tensors that captures have made. */
#pragma once

#include "evidence/replay.h"
#include "heap/allocation.h"

/* Of several on one tensor, the last of these holds. */
enum effect_kind {
    EFFECT_OVERWRITES, /* with a temporary */
    EFFECT_USES,       /* as an argument */
    EFFECT_RENEWS,     /* or may */
};

struct effect {
    struct allocation *tensor;
    enum effect_kind kind;
    struct pooled_loss loss;
};

/* One for each tensor. */
struct pool_effects {
    uint64_t version;
    size_t count;
    struct effect list[];
};

/* They last until a capture makes a tensor, or such a tensor is freed. */
const struct pool_effects *effects_of(struct replay *replay);

static inline bool is_live_captured(const struct allocation *buffer)
{
    return buffer->pooled.captured && !buffer->pooled.is_freed;
}
