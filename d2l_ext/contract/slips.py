"""Say briefly what went wrong inside a rule."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from d2l_ext.backends.nested import arrays_in
from d2l_ext.contract.reading import readers_lines


def explain(error: Exception, hint: str | None) -> None:
    """Add the likely cause as a note, and have a notebook show only the reader's own lines."""
    if hint:
        error.add_note(hint)
    # MXNet puts a C++ traceback first, and then the C++ condition that failed.
    message = re.sub(r".*Check failed: .*: ", "", str(error).strip().rpartition("\n")[2])
    lines = [
        f"In {name}, line {line}:\n    {text}"
        for name, line, text in readers_lines(error)[-3:]
        if text
    ]
    lines += [f"{type(error).__name__}: {message}", *getattr(error, "__notes__", [])]
    error._render_traceback_ = functools.partial(list, lines)  # type: ignore[attr-defined]


def first_step_hint(
    error: Exception, params: Sequence[Any], states: Any, hyperparams: Mapping[str, Any]
) -> str | None:
    if any("^" in text.partition("#")[0] for *_, text in readers_lines(error)[-1:]):
        return "In Python, ^ is not a power: write g**2."
    if isinstance(error, NameError | KeyError):
        return None
    for name, value in hyperparams.items():
        if isinstance(value, list | range) or (isinstance(value, str) and value[-1:].isdigit()):
            return f"{name} is {value!r}. Should it be one number? To try several, use `sweep`."
    shapes = {tuple(p.shape) for p in params}
    held = {tuple(state.shape) for state in arrays_in(states)}
    if re.search("unpack|NoneType|sequence|tuple", str(error)) or (held and not shapes <= held):
        return (
            f"The rule failed on its first step. It was given params {_shapes(params)} and states "
            f"{_shapes(states)}. Are those from this rule's own init function, made for this model?"
        )
    return None


def _shapes(node: Any) -> str:
    if isinstance(node, list | tuple):
        return f"[{', '.join(map(_shapes, node))}]"
    return str(tuple(node.shape)) if hasattr(node, "shape") else repr(node)
