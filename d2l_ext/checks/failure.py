"""The error that every check raises, and the wording of its message."""

import sysconfig
import textwrap
import traceback
from pathlib import Path

from d2l_ext.checks.grader_hooks import OCCASION

_LIBRARIES = (*map(sysconfig.get_path, ("purelib", "stdlib")), str(Path(__file__).parents[1]))


class CheckFailed(AssertionError):
    """A failed check, whose message is safe to show to a student."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of the traceback, which could quote a hidden test.
        return [f"CheckFailed: {self}"]


def likely(name: str, hint: str) -> str:
    """The line by which the grader counts a class's mistakes. `name` has no full stop."""
    return f"Likely mistake: {name}. {hint}"


def require(condition: object, message: str, mistake: tuple[str, str] | None = None) -> None:
    """An `assert` for test cells: only `message`, and a (name, hint), reach the student."""
    if not condition:
        raise CheckFailed(f"{message}\n{likely(*mistake)}" if mistake else message)


def students_line(error: BaseException) -> str:
    """The last line of a notebook's or script's own code that the error passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f.line for f in frames if f.line and not f.filename.startswith(_LIBRARIES)]
    return own[-1][:200] if own else ""


def describe(error: Exception) -> str:
    """The error in one short line, then the line of the student's code that it came from."""
    if hasattr(error, "described"):  # by the grader, which knows what is safe to show
        return error.described
    if OCCASION.errors is not None:
        OCCASION.errors.append(error)
    message = str(error).strip().rpartition("\n")[2]  # MXNet puts a C++ traceback first
    text = textwrap.shorten(f"{type(error).__name__}: {message}".rstrip(": "), 200)
    return f"{text}\n  in: {line}" if (line := students_line(error)) else text
