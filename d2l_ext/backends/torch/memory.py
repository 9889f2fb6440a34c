"""Where PyTorch keeps its tensors' numbers."""

import ctypes
from collections.abc import Hashable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import torch

from d2l_ext.backends.torch import Parameter

# So that autograd refuses a graph from before the step.
note_written = torch.autograd.graph.increment_version
_FORM = attrgetter("shape", "dtype", "is_cpu")
_OPENMP = ctypes.CDLL(torch._C.__file__)  # which finds the functions of the libraries under it


class _Team:
    """PyTorch's threads. They spin for a while after a backward pass, in the way of any others."""

    def __init__(self) -> None:
        own = _OPENMP.omp_get_thread_num, _OPENMP.omp_get_num_threads
        self.functions = [ctypes.cast(function, ctypes.c_void_p).value for function in own]

    def run(self, function: Any, argument: Any) -> None:
        _OPENMP.GOMP_parallel(function, argument, torch.get_num_threads(), 0)


team = _Team() if hasattr(_OPENMP, "GOMP_parallel") else None


def product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    a, b, c = (torch.from_numpy(x.copy() if min(x.strides) < 0 else x) for x in (left, right, out))
    is_symmetric = (a.data_ptr(), a.stride(), a.shape) == (b.data_ptr(), b.T.stride(), b.T.shape)
    rows = max(128, len(a) // 4) if is_symmetric else len(a)
    for at in range(0, len(a), rows):  # of x @ x.T, what is below the diagonal need only be copied
        torch.mm(a[at : at + rows], b[:, at:], out=c[at : at + rows, at:])
        if at:
            c[at : at + rows, :at] = c[:at, at : at + rows].T


def survey(tensors: Sequence[torch.Tensor]) -> tuple[Hashable, list[int]]:
    forms = *map(_FORM, tensors), *map(torch.Tensor.is_contiguous, tensors)
    return forms, addresses(tensors)


def addresses(tensors: Sequence[torch.Tensor]) -> list[int]:
    return [*map(torch.Tensor.data_ptr, tensors)]


def flaws(tensor: torch.Tensor) -> str:
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter, Parameter) or not tensor.is_cpu:
        return f", a {type(tensor).__name__} on {tensor.device}"
    return ", not contiguous" * (tensor.layout is not torch.strided or not tensor.is_contiguous())
