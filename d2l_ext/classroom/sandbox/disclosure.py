"""What a judge passes on. A student's process may send anything, and may have seen a secret."""

import ast
import builtins
import re
from base64 import b64decode, b64encode
from typing import Any

from d2l_ext.checks.failure import CheckFailed, describe
from d2l_ext.classroom.names import statements
from d2l_ext.classroom.sandbox.limits import CELL_CHARACTERS

_WITHHELD = "a test failed"


def clean(text: Any) -> str:
    return str(text)[: 2 * CELL_CHARACTERS].encode(errors="replace").decode()


def of_cell(error: Any, text: str, pictures: list[str], **_: Any) -> dict[str, Any]:
    """All of it, which is for a run that meets no secret."""
    if error:
        name, message, line = map(clean, error)
        message = f"{message}\nin the line: {line}".strip() if line else message
        error = (name.replace("NotRun", "Error"), message)
    pictures = [b64encode(b64decode(picture)).decode() for picture in pictures]
    return {"error": error or None, "text": clean(text), "pictures": pictures}


def of_judges_error(error: Any, public: bool) -> tuple[str, str]:
    if hasattr(error, "described"):
        return "CheckFailed", f"Your code raised {describe(error)}"
    if isinstance(error, CheckFailed):
        return "CheckFailed", clean(error)
    return type(error).__name__, clean(error) if public else _WITHHELD


def of_students_error(name: str, message: str, test: str) -> tuple[str, str]:
    """For a test that ran in their process: a built-in class, or the very words of a `require`."""
    for node in (node for statement in statements(test) for node in ast.walk(statement)):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("require"):
            parts = (n for part in [*node.args[1:], *node.keywords] for n in ast.walk(part))
            texts = [n.value for n in parts if isinstance(n, ast.Constant)]
            if texts == re.split(r"\nLikely mistake: ([^.]*)\. ", message):
                return "CheckFailed", message
    return name if isinstance(getattr(builtins, name, None), type) else "Error", _WITHHELD
