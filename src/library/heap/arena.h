/* The reserved address space that guarded slots come from. Everything here needs the state lock.
 *
 * Slots are handed out in a circle, so an address comes back only after all the others have had
 * their turn. Until then an unmapped slot still names the buffer that was freed there. */
#pragma once

#include "base/platform.h"
#include "heap/shadow.h"

#define ARENA_PAGE (2 * MIB)

/* The address space that gaps may take: a small share of the process's limit, or UINT64_MAX. */
uint64_t arena_address_budget(void);

/* Maps all of `memory` between unmapped gaps, for the device and its `peers`. NULL on failure. */
struct slot *arena_map(CUmemGenericAllocationHandle memory, uint64_t bytes, int device,
                       uint64_t peers);

/* Changes which other devices may use a mapped slot. */
void arena_set_peers(struct slot *slot, uint64_t peers);

void arena_unmap(struct slot *slot);

/* Unmaps the slot once its `freed` fence has passed, in a later arena_collect. */
void arena_unmap_later(struct slot *slot);
void arena_collect(void);

/* A fence that a slot is waiting for to be unmapped; a zeroed one if none is. */
struct fence arena_unmap_fence(void);

struct slot *arena_find(uint64_t address);

/* Whether more than half of the address space is mapped slots and their gaps. */
bool arena_crowded(void);

/* Whether what is left has to be kept for large buffers and for chunks. */
bool arena_nearly_full(void);

/* Gives each device in the mask access to the range. */
CUresult arena_set_access(uint64_t base, uint64_t bytes, uint64_t devices);
