"""A mark that may be wrong, or may reach the wrong person, stays out of the LMS's files."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from d2l_ext.classroom.course import Course
from d2l_ext.cli import main
from tests.classroom import samples
from tests.classroom.samples import grade, make_zip, mark_by_hand, right, table
from tests.classroom.test_roster import EXPORT, WORKSHEET


def exported(course):
    return {row["ID"]: row["hw1"] for row in table(course, "hw1-canvas")[1:]}


def test_stale_and_excessive_marks_wait_for_the_instructor(course, tmp_path, capsys):
    works = {f"{name}_{n}_9{n}_hw1.ipynb": right(course, why=name) for n, name in enumerate("abc")}
    grade(course, make_zip(tmp_path / "first.zip", works))
    for student, score in {"a_0": 3, "b_1": 1, "c_2": 3}.items():
        mark_by_hand(course, student, "why", score, r"Not $\sqrt{x}$.")

    again = make_zip(tmp_path / "again.zip", {"c_LATE_2_99_hw1.ipynb": right(course)})
    assert "late, says Canvas" in grade(course, again)["c_2"]["reason"]
    assert exported(course) == {"0": "10", "1": "8"}
    assert "c_2: the work or its points have changed since why" in capsys.readouterr().out
    assert "<msqrt>" in samples.feedback(course, "a_0")
    assert "formgrader" not in samples.feedback(course, "c_2")

    with samples.editing_source(course) as source:
        samples.cell_named(source, "why").metadata.nbgrader.points = 1
    grade(course, again)
    assert exported(course) == {}
    assert not zipfile.ZipFile(course / "grades/hw1-canvas-feedback.zip").namelist()
    assert "a_0: why has 3 of 1 points: mark it again" in capsys.readouterr().out

    for student, score in {"a_0": 1, "b_1": 0.5, "c_2": 0}.items():
        mark_by_hand(course, student, "why", score)
    grade(course, again)
    assert exported(course) == {"0": "8", "1": "7.5", "2": "7"}


def test_nobody_loses_points_to_a_test_that_the_model_fails(course, tmp_path, capsys):
    download = make_zip(tmp_path / "class.zip", {"a_1_2_hw1.ipynb": right(course)})
    with samples.editing_source(course) as source:
        samples.cell_named(source, "double_test").source = "assert close(double(2), 5)"
    assert "the model answer fails double_test" in grade(course, download)["a_1"]["reason"]
    assert exported(course) == {}

    with samples.editing_source(course) as source:
        samples.cell_named(source, "setup").source = "import not_installed"
    assert main(samples.grade_command(course, download)) == 1
    assert "not_installed" in capsys.readouterr().err
    assert table(course)[0]["score"] == "4"


@pytest.mark.parametrize("group", ["Group A", "Rosalind Franklin"])
def test_a_moodle_group_is_marked_for_each_member(course, tmp_path, capsys, group):
    files = {f"{group}_7_assignsubmission_file/hw1.ipynb": right(course)}
    grade(course, download := make_zip(tmp_path / "class.zip", files))
    assert table(course, "hw1-moodle") == []
    assert "grading worksheet as --roster" in capsys.readouterr().out

    (tmp_path / "sheet.csv").write_text(WORKSHEET.replace("Group A", group))
    grade(course, download, "--roster", tmp_path / "sheet.csv")
    grade(course, download)  # it is remembered
    rows = [(row["Identifier"], row["Grade"]) for row in table(course, "hw1-moodle")]
    assert rows == [("Participant 8", "7"), ("Participant 9", "7")]
    pages = zipfile.ZipFile(course / "grades/hw1-moodle-feedback.zip").namelist()
    assert [name.split("_")[1] for name in pages] == ["8", "9"]


def test_a_roster_that_matches_nobody_is_said_to(course, tmp_path, capsys):
    (tmp_path / "export.csv").write_text(EXPORT, "utf-8")
    prefix = "123456-54321 - A00123456_Jane_Doe_Sep 24, 2024 926 PM"
    download = make_zip(tmp_path / "class.zip", {f"{prefix}_hw1.ipynb": right(course)})
    grade(course, download, "--roster", tmp_path / "export.csv")
    said = capsys.readouterr().out
    assert "Nobody matched" in said
    assert "--roster" not in said

    (tmp_path / "export.csv").write_text("OrgDefinedId,End-of-Line Indicator\n#A00123456,#")
    grade(course, download, "--roster", tmp_path / "export.csv")
    assert table(course, "hw1-brightspace")[0]["OrgDefinedId"] == "#A00123456"
    (page,) = zipfile.ZipFile(course / "grades/hw1-brightspace-feedback.zip").namelist()
    assert page == f"{prefix} - hw1-feedback.html"


def test_extra_credit_is_no_reason_for_doubt(course, tmp_path):
    grade(course, download := make_zip(tmp_path / "a.zip", {"a_1_2_hw1.ipynb": right(course)}))
    with Course.open(course).gradebook() as book:
        book.find_grade("sgd_test", "hw1", "hw1", "a_1").extra_credit = 1.5
        book.db.commit()
    assert grade(course, download)["a_1"]["reason"] == ""
    assert exported(course) == {"1": "8.5"}


@pytest.mark.parametrize(
    "step", ["", '"nbgrader.preprocessors.SaveAutoGrades",'], ids=["new", "0.2"]
)
def test_formgraders_button_puts_only_changed_work_in_doubt(course, tmp_path, step):
    config, late = course / "nbgrader_config.py", '"nbgrader.preprocessors.AssignLate'
    config.write_text(config.read_text().replace(late, step + late))
    works = {f"{name}_{n}_9_hw1.ipynb": right(course, why=name) for n, name in enumerate("ab")}
    grade(course, make_zip(tmp_path / "class.zip", works))
    for student in ("a_0", "b_1"):
        mark_by_hand(course, student, "why", 2)
    samples.make_folders(course / "submitted", {"b_1/hw1": right(course, why="Another essay.")})
    unconfined = f"--ConfinedExecute.unconfined={bool(samples.OBSTACLE)}"
    button = [sys.executable, "-m", "nbgrader", "autograde", "hw1", "--force", unconfined]
    subprocess.run(button, cwd=course, check=True)
    assert "have changed since why" in grade(course, course / "submitted")["b_1"]["reason"]
    assert exported(course) == {"0": "9"}


def test_a_copy_without_its_records_is_refused(course, tmp_path, capsys):
    copy = shutil.copytree(course, tmp_path / "copy", ignore=shutil.ignore_patterns(".d2l-ext"))
    download = make_zip(tmp_path / "class.zip", {"a_1_2_hw1.ipynb": right(course)})
    for command in (["course", str(copy)], samples.grade_command(copy, download)):
        assert main(command) == 1
        assert ".d2l-ext is missing, with the course's seed" in capsys.readouterr().err
    assert not (copy / "submitted").exists()
    (copy / ".d2l-ext").mkdir()
    assert grade(copy, download)["a_1"]["score"] == "7"
