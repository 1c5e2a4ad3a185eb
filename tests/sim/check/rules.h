/* What the rules share. Each rule runs in a process of its own, with the primary context current.
 */
#pragma once

#include <cuda.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include <cmocka.h>

#define RULE(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void add_##name(void)                                      \
    {                                                                                              \
        rule_add(#name, name);                                                                     \
    }                                                                                              \
    static void name(void)

/* OK is for a step that the rule builds on, and ends the rule if it fails. The others fail the rule
 * but let it go on, so that one run shows every difference between two drivers. */
#define OK(call) assert_int_equal(call, CUDA_SUCCESS)
#define EQUAL(value, expected) rule_compare(value, expected, #value, __FILE__, __LINE__)
#define WORKS(call) EQUAL(call, CUDA_SUCCESS)
#define FAILS(call, error) EQUAL(call, CUDA_ERROR_##error)

#define GRANULE ((size_t)2 << 20)

/* rules.c */

void rule_add(const char *name, void (*body)(void));
void rule_compare(uint64_t value, uint64_t expected, const char *text, const char *file, int line);

/* scene.c */

/* Counters in pinned host memory. They start at 0. */
struct board {
    _Atomic uint32_t held; /* `hold` kernels that have started */
    _Atomic uint32_t gate; /* they end once this is not 0 */
    _Atomic uint32_t marks[4];
};
extern struct board *board;
extern CUcontext context;

#define MARK(index) ((CUdeviceptr)&board->marks[index])

/* Makes `chosen` the rule's context, and gives it the kernels and a new board. */
void scene_enter(CUcontext chosen);
CUstream new_stream(unsigned flags);

/* A kernel that adds 1 to the 32-bit word at `address`. */
CUresult launch_count(CUdeviceptr address, CUstream stream);
CUDA_KERNEL_NODE_PARAMS count_node(CUdeviceptr address); /* valid until the next call */
/* A kernel that counts itself in `held`, and runs until the gate opens. */
CUresult launch_hold(CUstream stream);
void hold(CUstream stream); /* launches it, and waits until it runs */
void open_gate(void);
void open_gate_soon(void); /* from another thread, so that this one can be seen to wait for it */

/* Whether the counter gets to the value; and whether it stays below, for longer than work takes. */
bool reaches(const _Atomic uint32_t *counter, uint32_t value);
bool stays_below(const _Atomic uint32_t *counter, uint32_t value);

/* Gives the graph a user object, whose destructor adds 1 to the counter that is returned. */
const _Atomic uint32_t *attach_object(CUgraph graph);

extern const CUmemAllocationProp ON_DEVICE_0;
CUdeviceptr reserve(size_t size);
CUresult allow(CUdeviceptr address, size_t size, CUmemAccess_flags access);
/* One granule, whose handle has been released already. */
CUdeviceptr new_mapping(CUmemAccess_flags access);
uint32_t read_word(CUdeviceptr address);
