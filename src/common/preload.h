/* What both halves need in order to put the library into a process. */
#pragma once

#define PRELOAD_LIBRARY_NAME "libgpuguard.so"

/* A program built with AddressSanitizer otherwise refuses to start behind any preload. */
#define PRELOAD_ASAN_OPTION "verify_asan_link_order=0"

/* If this is 1 in the environment that a program is started with, it starts without the library. */
#define PRELOAD_OFF_VARIABLE "GPUGUARD_OFF"
