"""Marks a drawn homework in this process: a sandbox for each of many draws would take minutes."""

import copy
from contextlib import suppress
from functools import cache, cached_property

import pytest

pytest.importorskip("nbgrader")

from nbgrader.preprocessors import ClearHiddenTests, ClearMarkScheme, ClearSolutions

from d2l_ext import backends
from d2l_ext.checks import CheckFailed
from d2l_ext.classroom.releasing import HOMEWORK, draw

ILLUSTRATION = {"for-show", "same-for-everyone"}  # no mark depends on a cell with such a tag


def role(cell):
    return cell.metadata.get("nbgrader", {})


def code(notebook):
    return {role(c)["grade_id"]: c for c in notebook.cells if c.cell_type == "code"}


class Homework:
    def __init__(self, name, seed):
        self.source = draw(HOMEWORK / f"{name}.ipynb", str(seed).encode())
        self.cells = {name: cell.source for name, cell in code(self.source).items()}
        self.points = {
            n: role(c)["points"] for n, c in code(self.source).items() if role(c)["grade"]
        }

    @cached_property
    def released(self):
        notebook = copy.deepcopy(self.source)
        for step in (ClearSolutions, ClearHiddenTests, ClearMarkScheme):
            notebook, _ = step().preprocess(notebook, {})
        return notebook

    def answers(self, notebook=None):
        return {
            n: c.source for n, c in code(notebook or self.source).items() if role(c)["solution"]
        }

    def failures(self, answers, notebook=None, only=None):
        """The message of each test that fails. Any other error from a test is the test's fault."""
        names, failed = {}, {}
        with backends.using("numpy"):
            for name, cell in code(notebook or self.source).items():
                if only and set(only) <= failed.keys():
                    break
                if role(cell)["grade"]:
                    try:
                        exec(cell.source if not only or name in only else "", names)
                    except CheckFailed as failure:
                        failed[name] = str(failure)
                elif not ILLUSTRATION & set(cell.metadata.get("tags", ())):
                    with suppress(NotImplementedError):
                        exec(answers.get(name, cell.source), names)
        return failed


@pytest.fixture(scope="session")
def homework():
    return cache(Homework)
