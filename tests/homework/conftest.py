"""Marks a drawn homework in this process: a sandbox for each of many draws would take minutes."""

import copy
import re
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

    def edited(self, cell, *edits):
        """One answer: the model's, with each (old, new) replaced."""
        source = re.sub(r" *### \w+ SOLUTION\n?", "", self.cells[cell])
        for old, new in edits:
            assert old in source, (cell, old)
            source = source.replace(old, new)
        return {cell: source}

    def numbers(self, before):
        """Those in the text just above a cell, as a student reads them."""
        cells = self.source.cells
        text = cells[cells.index(code(self.source)[before]) - 1].source.split(" point")[-1]
        return [float(number) for number in re.findall(r"\d+(?:\.\d+)?", text)]

    def failures(self, answers, notebook=None, only=None, lends=False, library="numpy"):
        """The message of each test that fails. Any other error from a test is the test's fault.

        If it `lends`, the model's code follows a failed answer, as it does in the grader.
        """
        names, failed, latest = {}, {}, ""
        with backends.using(library):
            for name, cell in code(notebook or self.source).items():
                if only and set(only) <= failed.keys():
                    break
                if role(cell)["grade"]:
                    try:
                        exec(cell.source if not only or name in only else "", names)
                    except (CheckFailed, NameError) as failure:  # such as another course's name
                        failed[name] = str(failure)
                        exec(latest if lends else "", names)
                elif not ILLUSTRATION & set(cell.metadata.get("tags", ())):
                    latest = self.cells[name] if role(cell)["solution"] else latest
                    with suppress(NotImplementedError):
                        exec(answers.get(name, cell.source), names)
        return failed


@pytest.fixture(scope="session")
def homework():
    return cache(Homework)
