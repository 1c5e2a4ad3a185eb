/* A nested buffer lies inside another: one that a program declares through gpuguard.h, a tensor in
 * a framework's private pool, or a region of an annotated pool (see annotated.h). The first two
 * have a red zone after them, with a canary there.
 *
 * A graph's tensors share memory, with each other and with those of other graphs, and a replay
 * writes it without telling the allocator. So where a segment has served a capture, a tensor's
 * bounds and red zone hold only for a *round*, which ends whenever a capture begins or ends or a
 * graph is launched. A tensor that is made in a capture has a canary only in the instrumented copy
 * of that graph, which writes it before each kernel that is given the tensor. */
#pragma once

#include "heap/heap.h"

struct declaration {
    uint64_t address, size, red_zone;
    struct stream *stream;
    uint32_t stack;
    bool is_pooled;
};

/* Returns NULL, or why the declaration was ignored. */
const char *declared_add(const struct declaration *declaration);

/* False if no declared buffer starts there. */
bool declared_release(uint64_t address, struct stream *stream, uint32_t stack);

/* A live buffer that is declared in the range, or NULL. */
struct allocation *declared_within(uint64_t address, uint64_t size);

/* Forgets the nested buffers and annotated pools of a buffer that is being freed. */
void nested_release_within(const struct allocation *outer, uint32_t stack);

uint32_t pooled_round(void);

/* Whether the round's end will take away canaries, so that checks of them should come first. */
bool pooled_round_has_canaries(void);

/* `stream` is where a graph is about to run, or NULL. */
void pooled_end_round(const struct stream *stream);

/* The buffer that a copy has to stay within, given the innermost one at its address. That is the
 * segment if the tensor's round is over, or if the copy is of the segment, whole or in pieces. */
const struct allocation *pooled_bounds_of_copy(const struct allocation *innermost, uint64_t address,
                                               uint64_t length);

/* Whether the tensor was made in the capture that had this round. If so, sets the check of its red
 * zone. */
bool pooled_task_in_graph(const struct allocation *tensor, uint32_t round,
                          struct canary_task *task);

/* The pooled tensors among a captured launch's buffers. By the time that the graph is read, their
 * addresses have gone to others. The list holds them. */
struct pooled_list {
    uint32_t holds, round, count;
    struct allocation *tensors[];
};

struct pooled_list *pooled_list_create(struct allocation *const *buffers, uint32_t count);

/* These two take NULL. */
void pooled_list_hold(struct pooled_list *list);
void pooled_list_drop(struct pooled_list *list);

/* What heap_find_innermost would have given when the list was made. */
struct allocation *pooled_list_find(const struct pooled_list *list, uint64_t address);

/* Grows whenever a tensor is made in a capture, or such a tensor is freed. */
uint64_t pooled_captured_version(void);

/* Whether there has ever been a pooled tensor. */
bool pooled_any(void);
