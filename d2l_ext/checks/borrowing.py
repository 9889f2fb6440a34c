"""Tell a student's own code from a call to a ready-made optimizer, by watching what runs."""

import functools
import os
import sys
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from traceback import walk_stack
from types import CodeType, FrameType
from typing import Any

from d2l_ext.checks.failure import CheckFailed, likely
from d2l_ext.checks.grader_hooks import beside_the_answer
from d2l_ext.checks.reference import FILENAME

_OURS = (FILENAME, *(str(Path(__file__).parents[1] / n) for n in ("rules", "closure", "fused")))
_THEIRS = [
    f"/{place}".replace("/", os.sep)
    for place in ("mxnet/optimizer/", "mxnet/gluon/trainer.py", "torch/optim/")
]


class Borrowed(CheckFailed):
    def __init__(self, what: str = "a ready-made optimizer") -> None:
        hint = "Code from d2l_ext's optimizers or a framework's earns no points: write your own."
        super().__init__(f"This answer runs {what}.\n{likely('borrowed rule', hint)}")


@functools.lru_cache(maxsize=1024)
def _is_ready_made(filename: str) -> bool:
    return filename.startswith(_OURS) or any(place in filename for place in _THEIRS)


def _is_fused_operator(code: CodeType) -> bool:
    """Gluon's, such as nd.adam_update, are generated and have no file."""
    return code.co_name.endswith("_update") and "_imperative_invoke" in code.co_names


def _is_importing(frame: FrameType, since: CodeType) -> bool:
    """A library that is loaded inside an answer runs its optimizers' definitions."""
    callers = takewhile(lambda code: code is not since, (f.f_code for f, _ in walk_stack(frame)))
    return any(code.co_filename.startswith("<frozen importlib") for code in callers)


@beside_the_answer
def own_work(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, but raising CheckFailed whenever a call to it runs a ready-made optimizer."""

    @functools.wraps(function)
    def watched(*arguments: Any, **keywords: Any) -> Any:
        borrowed: list[str] = []
        call = sys._getframe().f_code

        def on_call(frame: FrameType, event: str, _: object) -> None:
            is_theirs = _is_ready_made(frame.f_code.co_filename) or _is_fused_operator(frame.f_code)
            if is_theirs and not _is_importing(frame, call):
                borrowed.append(frame.f_code.co_qualname)

        previous = sys.gettrace()
        sys.settrace(on_call)
        try:
            return function(*arguments, **keywords)
        finally:
            sys.settrace(previous)
            if borrowed:
                raise Borrowed(f"`{borrowed[0]}`")

    return watched
