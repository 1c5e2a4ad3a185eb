/* dlsym and dlopen look at their return address to learn who called, so ours end in a jump. Two
 * of PyTorch's functions return a C++ object, which C cannot. */
#include "base/processor.inc"

.macro DETOUR name, body, target
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
    \body \target
    .cfi_endproc
    .size \name, . - \name
.endm

    .text
    DETOUR dlsym, CALL_THEN_JUMP, lookup_dlsym
    DETOUR dlopen, CALL_THEN_JUMP, deepbind_dlopen
    .hidden torch_empty, torch_empty_strided
    DETOUR torch_empty, RESULT_FIRST, torch_empty_body
    DETOUR torch_empty_strided, RESULT_FIRST, torch_empty_strided_body

    .hidden torch_empty_body, torch_empty_strided_body
    .comm torch_empty_body, 8, 8
    .comm torch_empty_strided_body, 8, 8

    .section .note.GNU-stack, "", @progbits
