/* Native and Python stacks, each stored once and named by a number. Safe from any thread. */
#pragma once

#include "journal/frame.h"

#include <stdbool.h>
#include <stdint.h>

void stacks_start(void);

enum stack_use {
    STACK_CALL, /* a launch, or a call that is at fault */
    STACK_HEAP, /* an allocation or a free: in Python code its Python frames say enough */
};

/* The calling thread's stack; 0 once too many different ones have been stored. */
uint32_t stacks_capture(enum stack_use use);

/* While on, PyTorch's autograd threads continue their stacks with this thread's Python frames. */
void stacks_lend(bool on);

/* Whether a native frame of the stack is in a file whose name holds `part`. Slow. */
bool stacks_pass_through(uint32_t stack, const char *part);

/* How many stacks are stored, which is also the number of the newest. */
uint32_t stacks_count(void);

/* Adds the stack and its modules to the frame, unless it is there already. */
void stacks_write(struct frame *frame, uint32_t stack);
