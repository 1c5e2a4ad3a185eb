/* A checked copy's cubin has a section that leads back to the original code, for the reader of a
 * core dump. It holds one of these, then for each added instruction a uint32_t with the index of
 * the original one that a thread there has reached, and then the original code. */
#pragma once

#include <stdint.h>

#define PLACES_SECTION ".gpuguard.places"

struct places {
    uint32_t original_count, added_count; /* of instructions */
};
