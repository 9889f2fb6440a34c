"""Where PyTorch keeps its tensors' numbers."""

from collections.abc import Hashable, Sequence

import torch

# So that autograd refuses a graph from before the step.
note_written = torch.autograd.graph.increment_version


def survey(tensors: Sequence[torch.Tensor]) -> tuple[Hashable, list[int]]:
    forms = [(t.shape, t.dtype, t.is_cpu and t.is_contiguous()) for t in tensors]
    return tuple(forms), [t.data_ptr() for t in tensors]


def flaws(tensor: torch.Tensor) -> str:
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or not tensor.is_cpu:
        return f", a {type(tensor).__name__} on {tensor.device}"
    return ", not contiguous" * (tensor.layout is not torch.strided or not tensor.is_contiguous())
