/* Assembler macro: the contents of a file under a hidden name, followed by a NUL. */

.macro EMBED name, file
    .section .rodata
    .globl \name
    .hidden \name
    .balign 16
\name:
    .incbin "\file"
    .byte 0
.endm

    .section .note.GNU-stack, "", @progbits
