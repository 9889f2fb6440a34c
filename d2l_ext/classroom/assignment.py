"""An assignment as the grader sees it: with its solutions, with its tests, and as handed out."""

import ast
import copy
import json
import re
from collections.abc import Iterable
from contextlib import chdir, suppress
from functools import cache
from pathlib import Path
from typing import Any

import nbformat
from IPython.core.inputtransformer2 import TransformerManager
from nbformat import NotebookNode
from nbgrader.preprocessors import ClearSolutions, SaveCells
from nbgrader.utils import find_all_files, is_grade, is_solution
from traitlets import import_item

from d2l_ext.classroom import storage
from d2l_ext.classroom.course import LOG, Course
from d2l_ext.classroom.sandbox.bubblewrap import PACKAGE
from d2l_ext.errors import UserError


def grade_id(cell: NotebookNode) -> str:
    """The cell's name in nbgrader; empty if it has none."""
    return cell.metadata.get("nbgrader", {}).get("grade_id", "")


def place_of(cell: NotebookNode) -> Any:
    """Its index in the instructor's notebook; None for a cell that a student added."""
    return cell.metadata.get("d2l_ext", {}).get("place")


def is_test(cell: NotebookNode) -> bool:
    return cell.cell_type == "code" and is_grade(cell) and not is_solution(cell)


def plain_python(source: str) -> str:
    """What a cell would be without its first line's magic, such as %%time."""
    return TransformerManager().transform_cell(re.sub(r"\A(\s*%%.*\n)+", "", source))


@cache
def statements(source: str) -> list[ast.stmt]:
    with suppress(SyntaxError):
        tree = ast.parse(plain_python(source))
        compile(tree, "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        return tree.body
    return []


class Assignment:
    """Read from source/, so that a mended test counts without releasing the homework again."""

    def __init__(self, course: Course, name: str) -> None:
        self.course, self.name = course, name
        self.path = _only_notebook(course, name)
        self.notebook_name = self.path.stem
        try:
            self.source, self.master, released = self._derive(nbformat.read(self.path, 4))
        except Exception as error:  # nbgrader's preprocessors share no narrower type
            raise UserError(f"{self.path} is not a sound nbgrader source: {error}") from error
        self.handed_out = [cell.source for cell in released.cells]
        for place, cell in enumerate(self.master.cells):
            cell.metadata.d2l_ext = {"place": place}
        ignored = [*course.layout.ignore, "*.ipynb"]
        self.files = {
            path.relative_to(self.path.parent).as_posix(): path.read_bytes()
            for path in sorted(map(Path, find_all_files(str(self.path.parent), ignored)))
        }
        self.public_files = {n: data for n, data in self.files.items() if not self._is_secret(n)}
        cells = [(cell.source, cell.metadata.get("nbgrader")) for cell in self.source.cells]
        self.fingerprint = storage.digest(
            json.dumps(cells).encode(),
            *self.files.values(),
            *(path.read_bytes() for path in sorted((PACKAGE / "checks").rglob("*.py"))),
        )

    def file(self, step: str, student: str, suffix: str = ".ipynb") -> Path:
        return self.course.folder(step, self.name, student) / f"{self.notebook_name}{suffix}"

    def resources(self, student: str = ".") -> dict[str, Any]:
        """What nbgrader's preprocessors need to be told."""
        where = {"assignment": self.name, "notebook": self.notebook_name, "student": student}
        return {
            "nbgrader": {**where, "db_url": self.course.layout.db_url},
            "metadata": {"path": str(self.path.parent)},
        }

    def imports(self, sources: Iterable[str]) -> list[str]:
        """The cells' import statements, to load in advance."""
        found = (s for source in sources for s in statements(source))
        return sorted({ast.unparse(s) for s in found if isinstance(s, ast.Import | ast.ImportFrom)})

    def _derive(self, notebook: NotebookNode) -> tuple[NotebookNode, ...]:
        """As `generate_assignment` has it with solutions, when saving its cells, and at the end."""
        before: dict[Any, Any] = {}
        with chdir(self.course.root):
            for step in self.course.generator(self.name).preprocessors:
                if step in (ClearSolutions, SaveCells):
                    before[step] = copy.deepcopy(notebook)
                if step is not SaveCells:
                    kind = import_item(step) if isinstance(step, str) else step
                    preprocessor = kind(config=self.course.config, log=LOG)
                    notebook, _ = preprocessor.preprocess(notebook, self.resources())
        return before[ClearSolutions], before[SaveCells], notebook

    def _is_secret(self, file: str) -> bool:
        """Whether it is named only by hidden tests, mark schemes or written model answers."""
        name = re.escape(Path(file).name.removesuffix(".py"))
        mention = rf"import {name}\b|from {name}\b" if file.endswith(".py") else name
        named = re.compile(mention).search
        cells = self.source.cells
        needed = [c.source for c in cells if c.cell_type == "code" and is_solution(c)]
        return any(named(c.source) for c in cells) and not any(map(named, needed + self.handed_out))


def _only_notebook(course: Course, name: str) -> Path:
    known = course.assignments()
    if name not in known:
        raise UserError(f"{course.root} has no assignment {name!r}; it has: {', '.join(known)}")
    folder = course.folder("source", name)
    notebooks = list(folder.glob("[!.]*.ipynb"))
    if len(notebooks) != 1:
        raise UserError(f"{folder} holds {len(notebooks)} notebooks; an assignment must be one")
    return notebooks[0]
