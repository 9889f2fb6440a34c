"""Choose the library of a rule's arrays. Its code only raises doubt; a trial step settles it."""

import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from types import ModuleType
from typing import Any

import numpy as np

from d2l_ext import backends
from d2l_ext.backends.nested import arrays_in
from d2l_ext.contract.reading import functions_in, reachable, words

# Methods that only a tensor has. The book's PyTorch SGD uses them and never names torch.
_TENSOR_METHODS = {
    *("zero_", "add_", "sub_", "mul_", "div_", "copy_", "addcmul_", "addcdiv_", "lerp_", "clamp_"),
    *("clone", "clamp", "numel"),
}
_PERHAPS_A_TENSORS = {"data", "detach"}


def candidates(code: Sequence[Any], in_hand: str | None, otherwise: str) -> dict[str, str]:
    """The libraries to try, in order, each with the reason for thinking of it."""
    said = {word for function in functions_in(*code) for word in words(function.__code__)}
    has_torch = backends.installed("torch")
    named = [name for name in map(_library_named_by, reachable(*code)) if name in backends.NAMES]
    named += ["torch"] if has_torch and said & _TENSOR_METHODS else []
    # A framework that is named goes before the arrays in hand, since a trial takes only one path
    # through the rule. NumPy goes after them: it is also named for its constants and its noise.
    frameworks = [name for name in (in_hand, *named) if name in named and name != "numpy"]
    found = dict.fromkeys(frameworks, "its code seems to be written for them")
    if in_hand:
        found.setdefault(in_hand, "its network or its states hold them")
    if "numpy" in named:
        found.setdefault("numpy", "its code uses NumPy")
    if not found or (not in_hand and "torch" in found):
        found.setdefault(otherwise, "nothing in its code asks for others")
    if has_torch and said & _PERHAPS_A_TENSORS:
        found.setdefault("torch", "its code uses .data or .detach")
    return found


def first_that_suits(names: Sequence[str], trial: Callable[[backends.Backend], None]) -> str:
    """If the rule fails on all, the first on which the cause does not look like the arrays'."""
    plausible = []
    for name in names:
        library, quiet = backends.get(name), io.StringIO()
        try:  # the run's noise goes on as before, but MXNet's generator cannot be put back
            with (
                library.stepping(),
                redirect_stdout(quiet),
                redirect_stderr(quiet),
                backends.seeded(0, leaving="mxnet"),
            ):
                trial(library)
            return name
        except (AttributeError, TypeError):
            pass
        except Exception:
            plausible.append(name)
    return [*plausible, *names][0]


def wary(thing: Any) -> Any:
    """NumPy as a trial sees it: it refuses a framework's array, which it would quietly convert."""
    if _library_named_by(thing) != "numpy" or isinstance(thing, type):
        return thing
    if isinstance(thing, ModuleType):
        module = ModuleType(thing.__name__)
        module.__getattr__ = lambda name: wary(getattr(thing, name))  # type: ignore[method-assign]
        return module

    def function(*arguments: Any, **keywords: Any) -> Any:
        if not all(isinstance(x, np.ndarray) for x in arrays_in((arguments, keywords))):
            raise TypeError("NumPy was given a framework's array")
        return thing(*arguments, **keywords)

    return function if callable(thing) else thing


def _library_named_by(thing: Any) -> str:
    if library := backends.of(thing):
        return library.NAME
    if isinstance(thing, np.ufunc):
        return "numpy"
    home = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", "")
    return str(home).removeprefix("d2l.").partition(".")[0]
