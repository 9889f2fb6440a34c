"""The process in which a submission runs. It is told no secret, and nothing it says is trusted."""

import ast
import re
import socket
from importlib import import_module
from typing import Any

from d2l_ext import backends
from d2l_ext.checks.failure import students_line
from d2l_ext.classroom.sandbox.channel import Channel
from d2l_ext.classroom.sandbox.limits import CELL_CHARACTERS
from d2l_ext.classroom.sandbox.link import Link
from d2l_ext.classroom.sandbox.shell import RECORDING, Shell


def _forgiven(statement: ast.stmt, error: str) -> ast.stmt:
    wrapper: Any = ast.parse(f"try: pass\nexcept {error} as _why: print(_why)").body[0]
    for part in ast.walk(wrapper):
        ast.copy_location(part, statement)
    wrapper.body = [statement]
    return wrapper


class _ForgiveImports(ast.NodeTransformer):
    """A library that only the student's laptop has costs nothing until an answer uses it."""

    def __init__(self) -> None:
        self._missing: set[str] = set()  # the names that such imports would have bound

    def visit_Module(self, node: ast.Module) -> ast.Module:
        self.generic_visit(node)
        node.body = [_forgiven(s, "NameError") if self._uses_missing(s) else s for s in node.body]
        return node

    def _uses_missing(self, statement: ast.stmt) -> bool:
        return any(getattr(part, "id", None) in self._missing for part in ast.walk(statement))

    def visit_Import(self, node: Any) -> ast.stmt:
        module = getattr(node, "module", None)
        if module == "__future__":
            return node
        for alias in node.names:
            if not backends.installed((module or alias.name).partition(".")[0]):
                self._missing.add((alias.asname or alias.name).partition(".")[0])
        return _forgiven(node, "Exception")

    visit_ImportFrom = visit_Import

    def visit_Try(self, node: ast.Try) -> ast.Try:
        return node  # the student has a plan of their own


class Student(Link):
    def __init__(self, shell: Shell, connection: socket.socket) -> None:
        super().__init__(Channel(connection))
        self._shell, self._names = shell, shell.user_ns
        self._forgiver = _ForgiveImports()

    def work(self) -> None:
        """Run cells for their outputs, until told to serve a judge."""
        self.channel.receive_files()
        while "source" in (cell := self.channel.receive()):
            error = self.do_run(**cell)
            self.channel.send({**RECORDING.take(), "error": error})
        self.serve()

    def do_run(self, source: str, forgiving: bool) -> tuple[str, str, str] | None:
        self._shell.ast_transformers = [self._forgiver] if forgiving else []
        if (error := self._shell.run(source)[1]) is None:
            return None
        if forgiving and isinstance(error, SyntaxError):  # later answers may need its imports
            for line in re.findall(r"(?m)^(?:import|from) .*", source):
                self._shell.run(line)
        name = "MemoryError" if isinstance(error, MemoryError) else type(error).__name__
        return name, str(error)[:CELL_CHARACTERS], students_line(error)

    def do_fetch(self, names: tuple[str, ...], judges_library: str) -> tuple:
        """Those that exist. From now on, the judge's `np` arrays arrive as the student's."""
        self.values.libraries = {judges_library: self._shell.array_library()}
        return tuple((name, self._names[name]) for name in names if name in self._names)

    def do_bind(self, names: tuple[str, ...], values: tuple) -> None:
        for name in names:
            self._names.pop(name, None)
        self._names.update(values)

    def do_apply(self, *call: Any) -> Any:
        if self._shell.array_library() != "mxnet":
            return super().do_apply(*call)
        with backends.get("mxnet").stepping():  # or it has no scalars
            return super().do_apply(*call)

    def do_beside(self, module: str, name: str, *arguments: Any) -> Any:
        return getattr(import_module(module), name).__wrapped__(*arguments)

    do_getattr, do_setattr = staticmethod(getattr), staticmethod(setattr)

    def extras(self) -> dict[str, str]:
        return {"printed": RECORDING.take()["text"]}

    def export(self, thing: Any) -> list:
        return [*super().export(thing), getattr(thing, "__doc__", None)]

    def adopt(self, whose: str, key: Any, *details: Any) -> Any:
        return self._names[key] if whose == "given" else super().adopt(whose, key, *details)

    def describe(self, error: BaseException) -> dict[str, Any]:
        return super().describe(error) | {"line": students_line(error)}
