/* dlsym and dlopen look at their return address to learn who called, so ours end in a jump. */
#include "base/processor.inc"

.macro DETOUR name, decide
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
    CALL_THEN_JUMP \decide
    .cfi_endproc
    .size \name, . - \name
.endm

    .text
    DETOUR dlsym, lookup_dlsym
    DETOUR dlopen, deepbind_dlopen

    .section .note.GNU-stack, "", @progbits
