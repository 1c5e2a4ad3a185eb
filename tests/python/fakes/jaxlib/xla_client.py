"""JAX reads its settings in Python, when it first needs a device."""

import os


def generate_pjrt_gpu_plugin_options():
    return [os.getenv(f"XLA_PYTHON_CLIENT_{name}") for name in ("ALLOCATOR", "PREALLOCATE")]
