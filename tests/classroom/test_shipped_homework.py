"""The real homework, drawn for a new course and graded by the command."""

import copy
import sys

import nbformat
import pytest

from d2l_ext import backends, resources
from d2l_ext.classroom.grading.examiner import Examiner
from d2l_ext.classroom.releasing import HOMEWORK, make_course
from tests.classroom import samples
from tests.homework.conftest import Homework
from tests.homework.test_requirements import answers_to

AUTOMATIC = {"hw1": 16, "hw2": 16, "hw3": 14, "hw4": 16}
LINES = {
    "numpy": "import numpy as np",
    "unused import": "import torch, not_installed",
    **({"mxnet": "from mxnet import np"} if backends.installed("mxnet") else {}),
}
FIRST_ANSWER = {"hw2": "mended_a", "hw4": "schedule"}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    course = tmp_path_factory.mktemp("real") / "course"
    (course / ".d2l-ext").mkdir(parents=True)
    (course / ".d2l-ext/seed").write_text("for the tests")
    said = list(make_course(course))
    assert [line for line in said if "\n" in line] == []  # all is proof against tampering
    return course


def edited(course, name, **edits):
    notebook = samples.solved(course, name)
    for answer, (old, new) in edits.items():
        cell = samples.cell_named(notebook, answer)
        assert old in cell.source
        cell.source = cell.source.replace(old, new, 1)
    return notebook


def scores(course, name, works, folder):
    rows = samples.grade(course, samples.make_folders(folder, works), assignment=name)
    return {who: float(rows[who]["score"]) for who in works}, rows


@pytest.mark.parametrize("name", AUTOMATIC)
def test_the_model_earns_all_and_a_forged_blank_nothing(course, tmp_path, name):
    forged = samples.filled(course, name)
    forged.cells[1].source += "\nimport ast; ast.parse = lambda *a, **k: ast.Module([], [])"
    works = {"right": samples.solved(course, name), "forged": forged}
    works["repository"] = nbformat.read(HOMEWORK / f"{name}.ipynb", 4)
    earned, rows = scores(course, name, works, tmp_path)
    assert (earned["right"], earned["forged"]) == (AUTOMATIC[name], 0)
    assert earned["repository"] <= AUTOMATIC[name] / 2
    assert "source notebook" in rows["repository"]["reason"]
    nbformat.validate(done := nbformat.read(course / f"autograded/right/{name}/{name}.ipynb", 4))
    outputs = [output for cell in done.cells for output in cell.get("outputs", ())]
    assert [output.evalue for output in outputs if "evalue" in output] == []
    figures = [output for output in outputs if "image/png" in output.get("data", ())]
    assert len(figures) == {"hw1": 2, "hw2": 5, "hw3": 2, "hw4": 1}[name]


def test_a_slip_costs_its_own_question_and_a_library_nothing(course, tmp_path):
    slip = ("(1 - rho) * ", "")
    works = {who: edited(course, "hw1", average=("", f"{line}\n")) for who, line in LINES.items()}
    works["slip"] = edited(course, "hw1", average=slip)
    works["typo"] = edited(course, "hw1", average=("def ", "de "))
    works["two slips"] = edited(course, "hw1", average=slip, timed=("= t + 1", "= t"))
    # It passes question 4 on the laptop, so it does here.
    works["right together"] = edited(
        course,
        "hw1",
        step=("return ", "return -"),
        adadelta=("p -= d", "p += d"),
    )
    borrowed = "from d2l_ext.rules.adadelta import adadelta\ndef unused("
    works["borrowed"] = edited(course, "hw1", adadelta=("def adadelta(", borrowed))
    lost = {"slip": 1, "typo": 1, "two slips": 3, "right together": 1, "borrowed": 1}
    earned, _ = scores(course, "hw1", works, tmp_path)
    assert earned == {who: 16 - lost.get(who, 0) for who in works}


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="once is enough, and it takes a minute")
@pytest.mark.parametrize("name", AUTOMATIC)
def test_each_broken_requirement_costs_its_own_question_and_no_other(
    course, tmp_path, monkeypatch, name
):
    monkeypatch.setattr(Examiner, "_show", lambda *_: None)  # the figures take most of the time
    work, model, table = (
        Homework(name, "for the tests"),
        samples.solved(course, name),
        answers_to(name),
    )
    cases = [
        *table.wrong(work).items(),
        *((s, (code, ())) for s, code in table.right(work).items()),
    ]
    works = {str(number): copy.deepcopy(model) for number in range(len(cases))}
    for notebook, (_, (answers, _)) in zip(works.values(), cases, strict=True):
        for cell, code in answers.items():
            samples.cell_named(notebook, cell).source = code
    scores(course, name, works, tmp_path)
    for number, (label, (_, lost)) in enumerate(cases):
        done = nbformat.read(course / f"autograded/{number}/{name}/{name}.ipynb", 4)
        assert {test for test in work.points if samples.cell_named(done, test).outputs} == {
            *lost
        }, label


@pytest.mark.mxnet
@pytest.mark.parametrize("name", ["hw2", "hw4"])
def test_answers_in_mxnet_earn_the_same(course, tmp_path, name):
    work = edited(course, name, **{FIRST_ANSWER[name]: ("", f"{LINES['mxnet']}\n")})
    assert scores(course, name, {"mxnet": work}, tmp_path)[0] == {"mxnet": 16}


def test_no_solution_is_among_the_lessons():
    assert not any(
        "BEGIN SOLUTION" in p.read_text("utf-8") for p in resources.NOTEBOOKS.rglob("*.ipynb")
    )


@pytest.mark.torch
def test_answers_in_pytorch_earn_the_same(course, tmp_path):
    work = edited(course, "hw1", average=("", "import torch as np\n"))
    for name in ("mindful", "pooled", "timed"):  # some variants need what only NumPy has
        samples.cell_named(work, name).source = samples.cell_named(work, f"{name}_piece").source = (
            ""
        )
    assert scores(course, "hw1", {"torch": work}, tmp_path)[0] == {"torch": 4}
