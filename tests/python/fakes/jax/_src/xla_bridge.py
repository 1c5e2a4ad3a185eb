"""Starts a JAX backend, which here is only its settings."""

from jaxlib import xla_client


def _init_backend(platform):
    return xla_client.generate_pjrt_gpu_plugin_options()
