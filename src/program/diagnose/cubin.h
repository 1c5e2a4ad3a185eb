/* A cubin: device code, its symbols and its line tables. */
#pragma once

#include "common/instruction.h"
#include "diagnose/diagnose.h"

enum { CUBIN_SIZE_LIMIT = 1 << 30 };

struct cubin;

struct cubin_function {
    const char *name; /* mangled; NULL if no symbol holds the address */
    uint64_t start;
    const char *kernel; /* the kernel whose code holds it; NULL in a function that kernels share */
};

/* The code around an address: the whole section, so a kernel and its private functions. */
struct cubin_code {
    const unsigned char *bytes;
    uint64_t start;
    uint64_t size;
};

/* Each returns NULL unless it is given a CUDA ELF image within the size limit. */
struct cubin *cubin_copy(const void *image, size_t size);
struct cubin *cubin_read(const char *path, char problem[DIAGNOSE_PROBLEM_SIZE]);
void cubin_close(struct cubin *cubin);

/* Whether an image has code loaded at `address`. It is cheap, and changes nothing. */
bool cubin_image_holds(void *image, size_t size, uint64_t address);

/* Returns the address of a function, giving it one if the cubin was never loaded; 0 if there is no
 * such function. Call it at most once, before any other look-up. */
uint64_t cubin_place(struct cubin *cubin, const char *function);

/* The results point into the cubin, and are zero for an address outside it. */
struct cubin_function cubin_function_at(const struct cubin *cubin, uint64_t address);
struct cubin_code cubin_code_at(const struct cubin *cubin, uint64_t address);

/* Its compute capability, as in sm_90. */
unsigned cubin_capability(const struct cubin *cubin);

/* In a checked copy, the place in the original code that a thread at `address` has reached. Any
 * other address stays as it is. cubin_code_at gives that original code too. */
uint64_t cubin_original_address(const struct cubin *cubin, uint64_t address);

/* Appends the frames at `address`, inlined calls first. */
void cubin_add_frames(struct cubin *cubin, uint64_t address, json_t *frames);
