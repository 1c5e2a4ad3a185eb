/* How far gpuguard has been tried on a machine like this one. docs/limits.md has the same facts. */
#pragma once

/* `state` is "tested" on real hardware, "simulated" only, or "untried". */
struct support {
    const char *state;
    const char *detail;
};

struct support support_of_gpu(int major, int minor);
struct support support_of_driver(int cuda_version);
struct support support_of_gpu_count(int count);
struct support support_of_processor(void);
