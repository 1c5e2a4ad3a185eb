"""The operators of the sweep: PyTorch's OpInfo database, which its own tests run."""

import random
import warnings

import numpy
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

DEVICE = "cuda"
DTYPES = (
    *("float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "complex64"),
    *("int64", "int16", "int8", "uint8", "bool"),
)
OPERATORS = {op.full_name: op for op in op_db}

warnings.simplefilter("ignore")
torch.set_num_threads(1)


def catalog():
    """Each operator's dtypes."""
    wait()
    return {
        name: [dtype for dtype in DTYPES if op.supports_dtype(getattr(torch, dtype), DEVICE)]
        for name, op in OPERATORS.items()
    }


def seed(number):
    random.seed(number)
    numpy.random.seed(number)
    torch.default_generator.manual_seed(number)
    torch.cuda.manual_seed(number)


def samples(name, dtype_name):
    """Not through op.sample_inputs, which sets a fixed seed before each sample."""
    op, dtype = OPERATORS[name], getattr(torch, dtype_name)
    gradients = op.supports_autograd and dtype in op.supported_backward_dtypes(DEVICE)
    gradients = gradients and (dtype.is_floating_point or dtype.is_complex)
    yield from op.sample_inputs_func(op, DEVICE, dtype, gradients)


def run(name, sample):
    """Returns whether there was a backward pass too."""
    result = OPERATORS[name](sample.input, *sample.args, **sample.kwargs)
    leaves = tree_leaves(sample.output_process_fn_grad(result))
    for leaf in leaves if "empty" not in name and "resize" not in name else []:
        # FlashAttention returns a random state that it writes only with dropout.
        if torch.is_tensor(leaf) and leaf.dtype != torch.uint64:
            leaf.detach().cpu()  # --checks=init judges what reaches the host
    outputs = [leaf.to_dense() for leaf in leaves if torch.is_tensor(leaf) and leaf.requires_grad]
    if outputs:
        # Samples can share an input that was computed from a leaf.
        torch.autograd.backward(outputs, list(map(torch.randn_like, outputs)), retain_graph=True)
    return bool(outputs)


def wait():
    torch.cuda.synchronize()
