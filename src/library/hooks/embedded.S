/* The kernels that need no Sanitizer API, and the Python adapters. */
#include "base/embed.inc"

.macro MODULE name, file
    .asciz "\name"
    .incbin "\file"
    .byte 0
.endm

    EMBED embedded_canary_fatbin, "canary.fatbin"
    EMBED embedded_canary_ptx, "canary.ptx"
    EMBED embedded_scan_fatbin, "scan.fatbin"
    EMBED embedded_scan_ptx, "scan.ptx"
    EMBED embedded_hold_ptx, "hold.ptx"
    EMBED embedded_startup_py, "startup.py"
    EMBED embedded_tensors_py, "tensors.py"

/* What can be imported: each module's name and then its text, and at the end an empty name. */
    .globl embedded_modules
    .hidden embedded_modules
embedded_modules:
    MODULE gpuguard, gpuguard.py
    MODULE gpuguard_views, views.py
    MODULE gpuguard_pytest, gpuguard_pytest/__init__.py
.irp part, blame, coverage, handover, rescue, service
    MODULE gpuguard_pytest.\part, gpuguard_pytest/\part\().py
.endr
    .byte 0
