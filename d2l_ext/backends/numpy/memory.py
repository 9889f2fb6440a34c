"""Where NumPy keeps its arrays' numbers. MXNet and PyTorch have the same three functions."""

from collections.abc import Hashable, Sequence

import numpy as np


def survey(arrays: Sequence[np.ndarray]) -> tuple[Hashable, list[int]]:
    """The arrays' shapes, types and flaws in any form, and their addresses."""
    forms = [(a.shape, a.dtype, a.flags.num) for a in arrays]
    return tuple(forms), [a.ctypes.data for a in arrays]


def flaws(array: np.ndarray) -> str:
    """Whatever keeps compiled code from reading its memory."""
    return ", not contiguous" * (not array.flags.c_contiguous or not array.flags.aligned)


def note_written(arrays: Sequence[np.ndarray]) -> None:
    """NumPy keeps no count of writes."""
