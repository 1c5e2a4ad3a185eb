"""An overrun of a JAX array, and a correct JAX job. The tests look for the lines with comments."""

import jax
import jax.numpy as jnp
import numpy


def foreign_kernel(bug):
    """JAX clamps its own indices, so it takes another's kernel to overrun one of its arrays."""
    from cupy_cases import cupy, kernels

    array = jax.device_put(numpy.zeros(1001, numpy.int32))  # made
    address = numpy.uint64(array.block_until_ready().unsafe_buffer_pointer())
    kernels.get_function("fill")((1,), (1001 + bug,), (address,))  # launched
    cupy.cuda.Device().synchronize()
    return int(numpy.asarray(array).sum())


def jitted_training():
    @jax.jit
    def step(weights, x):
        loss, gradient = jax.value_and_grad(lambda w: jnp.mean(jnp.tanh(x @ w) ** 2))(weights)
        return weights - 0.1 * gradient, loss

    generator = numpy.random.default_rng(0)
    weights = generator.standard_normal((61, 7), numpy.float32)
    x = jax.device_put(generator.standard_normal((5, 61), numpy.float32))
    assert x.device.platform == "gpu"
    losses = []
    with jax.default_matmul_precision("highest"):  # or the autotuner's choice shows in the result
        for _ in range(3):
            weights, loss = step(weights, x)
            losses.append(float(loss))
    return losses
