/* dlsym and dlopen look at their return address to learn who called, so ours end in a jump. */

.macro DETOUR name, decide
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
    endbr64
    push %rdi
    .cfi_adjust_cfa_offset 8
    push %rsi
    .cfi_adjust_cfa_offset 8
    sub $8, %rsp
    .cfi_adjust_cfa_offset 8
    call \decide
    add $8, %rsp
    .cfi_adjust_cfa_offset -8
    pop %rsi
    .cfi_adjust_cfa_offset -8
    pop %rdi
    .cfi_adjust_cfa_offset -8
    test %rdx, %rdx
    jz 1f
    jmp *%rdx
1:  ret
    .cfi_endproc
    .size \name, . - \name
.endm

    .text
    DETOUR dlsym, lookup_dlsym
    DETOUR dlopen, deepbind_dlopen

    .section .note.GNU-stack, "", @progbits
