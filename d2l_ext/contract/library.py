"""Choose the library of a rule's arrays. Its code only raises doubt; a trial step settles it."""

import io
import traceback
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from numbers import Real
from types import ModuleType
from typing import Any

import numpy as np

from d2l_ext import backends
from d2l_ext.backends.nested import arrays_in
from d2l_ext.contract.reading import attributes, functions_in, is_readers, reachable

# Methods that only a tensor has. The book's PyTorch SGD uses them and never names torch.
_TENSOR_METHODS = {
    *("zero_", "add_", "sub_", "mul_", "div_", "copy_", "addcmul_", "addcdiv_", "lerp_", "clamp_"),
    *("clone", "clamp", "numel"),
}


def candidates(code: Sequence[Any], in_hand: str | None, otherwise: str) -> dict[str, str]:
    """The libraries to try, in order, each with the reason for thinking of it."""
    things = reachable(*code)
    named = list(map(_library_named_by, things))
    for name in (in_hand, "mxnet", "torch"):
        if name in named and name != "numpy":
            return {name: f"its code uses {name}"}
    read = [pair for function in functions_in(*code) for pair in attributes(function)]
    methods = {name for owner, name in read if owner is None and backends.installed("torch")}
    of_numpy = [
        x
        for x in things
        if _library_named_by(x) == "numpy" and x is not np and not isinstance(x, Real)
    ]
    of_numpy += [getattr(np, name, None) for owner, name in read if owner is np]
    # A trial takes one path through the rule. On another, only `cos` and its kin are harmless.
    needs_numpy = not all(isinstance(x, np.ufunc | float) for x in of_numpy)
    found: dict[Any, str] = {}
    for name, applies, reason in (
        ("torch", methods & _TENSOR_METHODS, "its code uses a tensor's methods"),
        ("numpy", needs_numpy, "its code uses NumPy"),
        (in_hand, in_hand, "its network or its states hold them"),
        ("numpy", "numpy" in named, "its code uses NumPy"),
        (otherwise, not (in_hand or "numpy" in named), "nothing in its code asks for others"),
        ("torch", methods & {"data", "detach"}, "its code uses .data or .detach"),
    ):
        if applies:
            found.setdefault(name, reason)
    return found


def first_that_suits(names: Sequence[str], trial: Callable[[backends.Backend], None]) -> str:
    """If the rule fails on all, the one on which it gets furthest."""
    reached = {}
    for name in names:
        library, quiet = backends.get(name), io.StringIO()
        # The run's noise goes on as before. MXNet's generator cannot be put back.
        with backends.seeded(0, leaving="mxnet"), redirect_stdout(quiet), redirect_stderr(quiet):
            try:
                with library.stepping():
                    trial(library)
                return name
            except Exception as error:
                frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
                reached[name] = [
                    f.f_lasti
                    for f in frames
                    if f.f_code is trial.__code__ or is_readers(f.f_globals.get("__name__"))
                ]
    return max(names, key=reached.__getitem__)


def wary(thing: Any) -> Any:
    """NumPy as a trial sees it: it refuses a framework's array, which it would quietly convert."""
    if thing is np:
        module = ModuleType("numpy")
        module.__getattr__ = lambda name: wary(getattr(np, name))  # type: ignore[method-assign]
        return module

    def function(*arguments: Any, **keywords: Any) -> Any:
        if not all(isinstance(x, np.ndarray) for x in arrays_in((arguments, keywords))):
            raise TypeError("NumPy was given a framework's array")
        return thing(*arguments, **keywords)

    return function if isinstance(thing, np.ufunc) else thing


def _library_named_by(thing: Any) -> str:
    if library := backends.of(thing):
        return library.NAME
    if isinstance(thing, np.ufunc):
        return "numpy"
    home = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", "")
    return str(home).removeprefix("d2l.").partition(".")[0]
