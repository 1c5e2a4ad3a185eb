/* The device code of --thorough. */
#include "base/embed.inc"

    EMBED embedded_access_fatbin, "access.fatbin"
    EMBED embedded_table_copy_fatbin, "table_copy.fatbin"
    EMBED embedded_stack_top_fatbin, "stack_top.fatbin"
    EMBED embedded_table_copy_ptx, "table_copy.ptx"
    EMBED embedded_stack_top_ptx, "stack_top.ptx"
    EMBED embedded_access_75, "access-75.cubin"
    EMBED embedded_access_80, "access-80.cubin"
    EMBED embedded_access_90, "access-90.cubin"
    EMBED embedded_access_100, "access-100.cubin"
    EMBED embedded_access_120, "access-120.cubin"
