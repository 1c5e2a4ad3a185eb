/* The device code and the Python start-up code, each followed by a NUL. */

.macro EMBED name, file
    .globl \name
    .hidden \name
    .balign 16
\name:
    .incbin "\file"
    .byte 0
.endm

    .section .rodata
    EMBED embedded_canary_fatbin, "canary.fatbin"
    EMBED embedded_canary_ptx, "canary.ptx"
    EMBED embedded_startup_py, "startup.py"

    .section .note.GNU-stack, "", @progbits
