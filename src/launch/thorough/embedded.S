/* The device code of --thorough. */
#include "driver/embed.inc"

    EMBED embedded_access_fatbin, "access.fatbin"
    EMBED embedded_mirror_fatbin, "mirror.fatbin"
    EMBED embedded_stack_top_fatbin, "stack_top.fatbin"
