"""Prints a digest of each operator's results and gradients, for one share of the operators.

operator_digests.py SHARE SHARES SECONDS
"""

import itertools
import sys
import time
import zlib

import opinfo_operators as operators
import torch
from torch.utils._pytree import tree_leaves

SAMPLES = 3
DTYPES = ("float32", "bfloat16", "int64", "complex64", "float64", "uint8")


def digest(name, sample):
    result = operators.OPERATORS[name](sample.input, *sample.args, **sample.kwargs)
    leaves = tree_leaves(sample.output_process_fn_grad(result))
    tensors = [leaf.to_dense() for leaf in leaves if torch.is_tensor(leaf)]
    outputs = [tensor for tensor in tensors if tensor.requires_grad]
    given = tree_leaves((sample.input, sample.args))
    inputs = [tensor for tensor in given if torch.is_tensor(tensor) and tensor.requires_grad]
    if outputs and inputs:
        weights = list(map(torch.randn_like, outputs))
        found = torch.autograd.grad(outputs, inputs, weights, retain_graph=True, allow_unused=True)
        tensors += [gradient.to_dense() for gradient in found if gradient is not None]
    return zlib.crc32(repr([tensor.tolist() for tensor in tensors]).encode())


def main():
    share, shares, seconds = map(int, sys.argv[1:])
    # Two plain runs can agree on the order of atomic additions, which any delay changes.
    torch.use_deterministic_algorithms(True)
    deadline = time.monotonic() + seconds
    catalog = list(operators.catalog().items())[share::shares]
    for dtype, (name, dtypes) in itertools.product(DTYPES, catalog):
        if dtype not in dtypes or "empty" in name or time.monotonic() > deadline:
            continue
        operators.seed(0)
        try:
            for index, sample in zip(range(SAMPLES), operators.samples(name, dtype), strict=False):
                print(f"digest {name}:{dtype}:{index} {digest(name, sample)}", flush=True)
        except Exception as error:
            print(f"digest {name}:{dtype}:raised {type(error).__name__}", flush=True)


if __name__ == "__main__":
    main()
