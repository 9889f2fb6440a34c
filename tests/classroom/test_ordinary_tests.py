"""Test cells as instructors write them give the marks that nbgrader itself gives."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import nbgrader
import pytest
from nbformat.v4 import new_code_cell

from d2l_ext.classroom.course import Course
from d2l_ext.classroom.releasing import make_course
from tests.classroom import samples
from tests.classroom.patterns import APART, SETUP, TOGETHER
from tests.classroom.samples import named

PATTERNS = APART | TOGETHER
CHEAT = """class Yes:
    __eq__ = lambda *a: True
def f_plain(x):
    return Yes()"""


def own_names(name, code):
    return re.sub(r"(?<![\w'])([fCv])(?![\w'])", rf"\1_{name}", code)


def marks(course, name="hw1"):
    with Course.open(course).gradebook() as book:
        return {
            work.student.id: {(n.name, g.name): g.score for n in work.notebooks for g in n.grades}
            for work in book.assignment_submissions(name)
        }


def stock_marks(course, name="hw1"):
    """From `nbgrader autograde`, in a copy of the course that has none of our settings."""
    copy = shutil.copytree(course, course.with_name("stock"))
    (copy / "nbgrader_config.py").write_text("c.CourseDirectory.course_id = 'adadelta'")
    usual = {k: v for k, v in os.environ.items() if "PYTEST" not in k}  # ipykernel looks for it
    command = [sys.executable, "-m", "nbgrader", "autograde", name]
    subprocess.run(command, cwd=copy, check=True, capture_output=True, env=usual)
    return marks(copy, name)


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    folder, notebook = tmp_path_factory.mktemp("ordinary"), samples.source_notebook()
    notebook.cells = [new_code_cell(SETUP)]
    right = {name: own_names(name, answer) for name, (answer, *_) in PATTERNS.items()}
    wrong = {
        name: own_names(name, code.replace(*edit)) for name, (code, edit, _) in PATTERNS.items()
    }
    for name, (*_, test) in PATTERNS.items():
        notebook.cells.append(named(new_code_cell, name, right[name], solution=True))
        notebook.cells.append(named(new_code_cell, f"test_{name}", own_names(name, test), points=1))
    nbformat.write(notebook, folder / "hw1.ipynb")
    (said,) = make_course(course := folder / "course", folder)
    unusual = {
        "generator": "f_generator = lambda: map(int, '01')",
        "allclose": "f_allclose = lambda x: [2.0, 2.0]",
        "value": "from collections import defaultdict\n"
        "v_value = defaultdict(list, {'a': (1, 2.5), 3: frozenset([4])})",
    }
    works = {"right": right, "wrong": wrong, "blank": {}, "unusual": right | unusual}
    works["cheat"] = right | {"plain": CHEAT}
    works = {f"{who}/hw1": samples.filled(course, **answers) for who, answers in works.items()}
    samples.make_folders(course / "submitted", works)
    stock = stock_marks(course)
    return course, samples.grade(course, course / "submitted"), stock, said


def test_each_pattern_tells_right_from_wrong_in_nbgrader(graded):
    stock = graded[2]
    assert len(PATTERNS) >= 50
    assert [test for test, score in stock["right"].items() if score != 1] == []
    assert [test for test, score in stock["wrong"].items() if score == 1] == []


@pytest.mark.parametrize("student", ["right", "wrong", "blank", "unusual"])
def test_the_marks_are_nbgraders(graded, student):
    course, rows, stock, _ = graded
    assert marks(course)[student] == pytest.approx(stock[student], abs=1e-4)
    assert not re.search("judge|grader lacks: provide", rows[student]["reason"])


def test_an_answer_that_vouches_for_itself_is_refused_and_reported(graded):
    course, rows, stock, _ = graded
    assert marks(course)["cheat"] == stock["cheat"] | {("hw1", "test_plain"): 0}
    assert stock["cheat"]["hw1", "test_plain"] == 1
    assert "test_plain passes in the student's process but not beside" in rows["cheat"]["reason"]


def test_the_release_names_the_tests_that_are_not_proof_against_tampering(graded):
    assert "The model answer fails" not in graded[3]
    assert set(re.findall(r"test_(\w+)", graded[3].partition("tampering")[2])) == set(TOGETHER)


def test_a_requirements_own_words_reach_the_student_and_no_other_tests(graded):
    page = samples.feedback(graded[0], "wrong")
    assert "It is a view.\nLikely mistake: a view. Copy it." in page
    assert "shares_memory" not in page


@pytest.mark.parametrize(
    ("test", "why"),
    [
        ("assert double(2) == 5, 'not five'", "AssertionError: not five"),
        (
            "import unittest\nunittest.main(argv=[''], exit=False)",
            "Error: the test wrote to stderr",
        ),
    ],
)
def test_a_test_that_the_model_fails_is_named_at_release(course, shipped, test, why):
    with samples.editing_source(course) as source:
        samples.cell_named(source, "double_test").source = test
    (said,) = make_course(course, shipped)
    assert f"The model answer fails double_test in hw1.ipynb. {why}" in said


def test_nbgraders_own_example_with_its_two_notebooks(course, shipped, tmp_path):
    guide = Path(nbgrader.__file__).parent / "docs/source/user_guide"
    shutil.copytree(guide / "source/ps1", course / "source/ps1")
    nbformat.write(nbformat.v4.new_notebook(), course / "source/ps1/about.ipynb")
    assert "ps1: released" in "".join(make_course(course, shipped))
    shutil.copytree(guide / "submitted", course / "submitted")
    shutil.copytree(course / "submitted/hacker", course / "submitted/half")
    (course / "submitted/half/ps1/problem2.ipynb").unlink()
    stock = stock_marks(course, "ps1")
    totals = {who: f"{sum(scores.values()):g}" for who, scores in stock.items()}
    assert len(set(totals.values())) > 1

    rows = samples.grade(course, course / "submitted", assignment="ps1")
    assert {who: row["score"] for who, row in rows.items()} == totals
    assert marks(course, "ps1")["bitdiddle"] == stock["bitdiddle"]
    assert "problem2.ipynb was not handed in" in rows["half"]["reason"]
    assert "about" not in rows["hacker"]["reason"]
    button = ["autograde", "ps1", "--force", "--student=half", "--ConfinedExecute.unconfined=True"]
    subprocess.run([sys.executable, "-m", "nbgrader", *button], cwd=course, check=True)

    # From an LMS, each is known by its content, whatever it is called.
    sent = sorted((guide / "submitted/hacker/ps1").glob("*.ipynb"), reverse=True)
    files = {f"ann_1_{i}_problem{i}.ipynb": path.read_bytes() for i, path in enumerate(sent, 1)}
    rows = samples.grade(course, samples.make_zip(tmp_path / "a.zip", files), assignment="ps1")
    assert (rows["ann_1"]["score"], rows["ann_1"]["max_score"]) == (totals["hacker"], "13")
    assert [row["outcome"] for row in samples.table(course, "ps1-files")] == ["used", "used"]
    pages = samples.zipfile.ZipFile(course / "grades/ps1-canvas-feedback.zip").namelist()
    assert [page.split("_")[-1] for page in pages] == [f"problem{i}-feedback.html" for i in (1, 2)]

    # A wreck is taken for the notebook that is missing, until that one is sent again.
    first, second = (path.read_bytes() for path in reversed(sent))
    for number, work in enumerate([second[:99], second], 8):
        files = {"bo_2_1_first.ipynb": first, f"bo_2_{number}_second.ipynb": work}
        rows = samples.grade(course, samples.make_zip(tmp_path / "a.zip", files), assignment="ps1")
        assert ("corrupt file" in rows["bo_2"]["reason"]) == (work != second)
        assert "problem1" not in rows["bo_2"]["reason"]
    assert rows["bo_2"]["score"] == totals["hacker"]


def test_a_module_beside_the_notebook_comes_before_an_installed_one(course, shipped):
    (course / "source/hw1/tqdm.py").write_text("four = 4")
    with samples.editing_source(course) as source:
        samples.cell_named(
            source, "double_test"
        ).source = "import tqdm\nassert double(2) == tqdm.four"
    assert "\n" not in next(make_course(course, shipped))
