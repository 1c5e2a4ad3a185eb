/* Recognises a native stack without unwinding it. */
#include "stacks/stack_shape.h"

#include "base/platform.h"

/* Other functions' frames are read here, padding included. */
#define READS_ANY_FRAME __attribute__((no_sanitize("address", "thread")))

/* The words from `base` to the top of this thread's own stack; 0 if `base` is not on it. */
static uint64_t words_above(void *const *base)
{
    static THREAD_LOCAL bool asked;
    static THREAD_LOCAL void *bottom;
    static THREAD_LOCAL size_t size;
    pthread_attr_t attributes;
    if (!asked && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &bottom, &size);
        pthread_attr_destroy(&attributes);
    }
    asked = true;
    uint64_t height = (uintptr_t)base - (uintptr_t)bottom;
    return height < size ? least((size - height) / sizeof *base, UINT32_MAX) : 0;
}

READS_ANY_FRAME void stack_shape_take(uint32_t *places, void *const *addresses, uint32_t count,
                                      void *const *base)
{
    uint64_t words = words_above(base), place = 0;
    for (uint32_t i = 0; i < count; i++, place++) {
        while (place < words && processor_return_address(base[place]) != addresses[i])
            place++;
        places[i] = place < words ? (uint32_t)place : UINT32_MAX;
    }
}

READS_ANY_FRAME bool stack_shape_fits(const uint32_t *places, void *const *addresses,
                                      uint32_t count, void *const *base)
{
    uint64_t words = words_above(base);
    for (uint32_t i = 0; i < count; i++) {
        if (places[i] >= words || processor_return_address(base[places[i]]) != addresses[i])
            return false;
    }
    return true;
}
