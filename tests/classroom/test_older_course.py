"""Courses that earlier releases made and graded, with marks and comments as formgrader enters them.

In that of 0.2.0, bo has one slip in each homework, and returns a view in the instructor's own.
"""

import shutil
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_markdown_cell

from d2l_ext import backends
from d2l_ext.classroom.course import Course
from d2l_ext.classroom.releasing import make_course
from d2l_ext.cli import main
from tests.classroom import samples

GRADED = {"0.1.0": ["hw1", "hw2", "hw3"], "0.2.0": ["hw1", "hw2", "hw3", "hw4"]}


def unpacked(release, folder):
    shutil.unpack_archive(Path(__file__).with_name(f"course_of_{release}.zip"), folder / "course")
    return folder / "course"


def marks_and_comments(course):
    with Course.open(course).gradebook() as book:
        sheets = [
            sheet for s in book.students for work in s.submissions for sheet in work.notebooks
        ]
        grades = {(g.id, g.auto_score, g.manual_score) for s in sheets for g in s.grades}
        return grades, {(c.id, c.comment) for s in sheets for c in s.comments}


@pytest.mark.parametrize(("release", "name"), [(r, name) for r in GRADED for name in GRADED[r]])
def test_it_is_graded_again_with_every_mark_and_comment_intact(tmp_path, capsys, release, name):
    older = unpacked(release, tmp_path)
    before, tables = marks_and_comments(older), samples.table(older, f"{name}-canvas")
    scores = [row["score"] for row in samples.table(older, name)]
    status = main(samples.grade_command(older, older / "submitted", assignment=name))
    if release != "0.1.0" or name == "hw3" or backends.installed("mxnet"):
        assert status == 0
        said = capsys.readouterr().out
        assert "0 unchanged" in said
        assert "earlier mark" not in said  # today's grader agrees
    else:
        assert "cannot find mxnet. No mark changed" in capsys.readouterr().err
    assert marks_and_comments(older) == before
    assert samples.table(older, f"{name}-canvas") == tables
    assert [row["score"] for row in samples.table(older, name)] == scores
    student = "bosample_102" if release == "0.1.0" else "bo_101"
    assert "Half: a sum for a mean." in samples.feedback(
        older, student, name if release == "0.2.0" else "hw1"
    )


def test_a_mark_that_was_too_kind_stays_until_it_is_cleared(tmp_path):
    older = unpacked("0.2.0", tmp_path)
    row = samples.grade(older, older / "submitted", assignment="own")["bo_101"]
    assert (row["score"], row["reason"]) == (
        "2",
        "test_head keeps its earlier mark, but would now fail",
    )
    shutil.rmtree(older / "autograded/bo_101/own")
    assert samples.grade(older, older / "submitted", assignment="own")["bo_101"]["score"] == "0"


@pytest.mark.parametrize("release", GRADED)
def test_its_questions_are_not_drawn_again(tmp_path, shipped, release):
    older = unpacked(release, tmp_path)
    before = {path: path.read_bytes() for path in older.glob("*/hw?/*.ipynb")}
    assert all("up to date" in line for line in make_course(older, shipped))
    assert {path: path.read_bytes() for path in before} == before


def test_the_changelogs_step_brings_the_mended_homework(course, tmp_path):
    before = nbformat.read(course / "source/hw1/hw1.ipynb", 4)
    before.cells.append(samples.named(new_markdown_cell, "split", "", points=1, solution=True))
    nbformat.write(before, tmp_path / "hw1.ipynb")
    for step in ("source", "release"):
        shutil.move(course / step / "hw1", tmp_path / step)
    assert main(["course", str(course), "--homework", str(tmp_path), "--add", "hw1"]) == 0
    download = samples.make_folders(tmp_path / "class", {"ann": samples.right(course)})
    assert samples.grade(course, download)["ann"]["max_score"] == "11"
