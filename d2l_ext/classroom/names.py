"""The names that a cell's code binds and uses."""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from IPython.core.inputtransformer2 import TransformerManager

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def plain_python(source: str) -> str:
    """What a cell would be without its first line's magic, such as %%time."""
    return TransformerManager().transform_cell(re.sub(r"\A(\s*%%.*\n)+", "", source))


@cache
def statements(source: str) -> list[ast.stmt]:
    with suppress(SyntaxError):
        return ast.parse(plain_python(source)).body
    return []


def imports(source: str) -> list[str]:
    return [
        ast.unparse(s) for s in statements(source) if isinstance(s, ast.Import | ast.ImportFrom)
    ]


def bound_by(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in nodes:
        if isinstance(node, _DEFINITIONS):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif not isinstance(node, ast.comprehension):
            names |= bound_by(ast.iter_child_nodes(node))
    return names


@cache
def binds(source: str) -> set[str]:
    return bound_by(statements(source))


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


@cache
def uses(source: str, *, later: bool = False) -> set[str]:
    """With `later`, only within its functions and classes, which a later cell may call."""
    nodes = [node for statement in statements(source) for node in ast.walk(statement)]
    if later:
        nodes = [
            n for d in nodes if isinstance(d, (*_DEFINITIONS, ast.Lambda)) for n in ast.walk(d)
        ]
    in_magics = words(" ".join(re.findall(r"(?m)^\s*%.*", source)))
    return {node.id for node in nodes if isinstance(node, ast.Name)} | in_magics
