"""Where PyTorch keeps its tensors' numbers."""

import ctypes
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch

from d2l_ext.backends.torch import Parameter

# So that autograd refuses a graph from before the step.
note_written = torch.autograd.graph.increment_version
# PyTorch's threads spin for a while after a backward pass, so others would only get in their way.
_in_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def _team(function: Any, argument: Any, most: int) -> None:
    _in_parallel(function, argument, min(most, torch.get_num_threads()), 0)  # type: ignore[misc]


team = _team if _in_parallel else None


def product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    factors = (x.copy() if min(x.strides) < 0 else x for x in (left, right))
    torch.mm(*map(torch.from_numpy, factors), out=torch.from_numpy(out))


def survey(tensors: Sequence[torch.Tensor]) -> tuple[Hashable, list[int]]:
    forms = [(t.shape, t.dtype, t.is_cpu and t.is_contiguous()) for t in tensors]
    return tuple(forms), [t.data_ptr() for t in tensors]


def flaws(tensor: torch.Tensor) -> str:
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter, Parameter) or not tensor.is_cpu:
        return f", a {type(tensor).__name__} on {tensor.device}"
    return ", not contiguous" * (tensor.layout is not torch.strided or not tensor.is_contiguous())
