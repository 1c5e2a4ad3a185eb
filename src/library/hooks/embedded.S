/* The canary kernel and the Python start-up code. */
#include "base/embed.inc"

    EMBED embedded_canary_fatbin, "canary.fatbin"
    EMBED embedded_canary_ptx, "canary.ptx"
    EMBED embedded_startup_py, "startup.py"
