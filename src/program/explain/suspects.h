/* Picks the integers that may have sent the launch astray. Only a rerun can confirm one. */
#pragma once

#include "explain/integers.h"

enum { SUSPECT_LIMIT = 3 };

/* From the best reason to the worst. */
enum suspicion {
    SUSPICION_FITS_ADDRESS, /* times a row of the buffer that was hit, it gives the address */
    SUSPICION_OUTLIER,
    SUSPICION_OVER_ARGUMENT, /* it is not below one of the launch's integer arguments */
    SUSPICION_EXTREME,       /* it is only the largest, or the most negative */
};

struct suspect {
    struct integers integers;
    size_t index;
    int64_t value;
    enum suspicion suspicion;
    int64_t low, high; /* the values that are taken to be good; `value` is not among them */
    size_t bad_count;  /* of the elements outside those, itself included */
};

/* Returns how many it found, the likeliest first. */
size_t suspects_find(const struct inputs *inputs, struct suspect suspects[SUSPECT_LIMIT]);

/* The buffer's bytes, to free, with a good value in the place of each bad one. With `keep`, the
 * suspect itself stays. */
void *suspects_repair(const struct suspect *suspect, bool keep);
