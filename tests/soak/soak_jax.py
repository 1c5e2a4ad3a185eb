"""The soak's JAX steps. XLA chooses the streams, and runs a function as a graph where it can."""

import os

# The autotuner's choice would show in the results.
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0 --xla_gpu_graph_min_graph_size=1"

import jax
import jax.numpy as jnp
import numpy

jax.config.update("jax_default_matmul_precision", "highest")
assert jax.devices()[0].platform == "gpu"


class Lane:
    def __init__(self, thread):
        pass

    def run(self, operation, chance):
        return numpy.asarray(operation(chance))


def size(chance, unit):
    """One of a few, since each is compiled."""
    return unit * chance.size(5) + 1


@jax.jit
def descend(weights, x):
    return weights - 0.1 * jax.grad(lambda w: jnp.mean(jnp.tanh(x @ w) ** 2))(weights)


@jax.jit
def sort_and_sum(x):
    return jnp.cumsum(jnp.abs(jnp.sort(x)))


@jax.jit
def repeat(x):
    return jax.lax.fori_loop(0, 5, lambda _, y: jnp.sin(y) + jnp.mean(x), x)


def training(chance):
    inner = size(chance, 30)
    weights, x = chance.values(inner, 7), jax.device_put(chance.values(33, inner))
    for _ in range(chance.size(8)):
        weights = descend(weights, x)
    return weights


def sort(chance):
    return sort_and_sum(chance.values(size(chance, 10_000)))


def loop(chance):
    return repeat(chance.values(size(chance, 50_000)))


def transform(chance):
    return jnp.fft.rfft(chance.values(9, size(chance, 50)))


def transfer(chance):
    return jax.device_put(chance.values(chance.size(1_000_000)))


OPERATIONS = [training, sort, loop, transform, transfer]
