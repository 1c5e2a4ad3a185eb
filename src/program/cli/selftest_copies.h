/* The CUDA program that shows whether checked copies work. It runs with --rewrite=on. */
#pragma once

#define SELFTEST_COPIES_PART "copies:" /* and then a device's ordinal */

/* Once it has its memory and its module, it prints the bad accesses that it will make, as a JSON
 * array of what their findings must say. Returns 0 if every result was right. */
int selftest_copies(int device);
