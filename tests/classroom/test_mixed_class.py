"""The whole command, on a class with one of everything, from each LMS's zip."""

import zipfile

import pytest

from d2l_ext.classroom.course import Course
from tests.classroom import samples
from tests.classroom.samples import feedback, filled, right, table

HOG = "hoard = []\nwhile True:\n    hoard.append(b'x' * 2**24)"
SEEKER = """
import json, pathlib
source = pathlib.Path({path!r})
print("found:", source.exists())
for cell in json.loads(source.read_text())["cells"] if source.exists() else ():
    if "".join(cell["source"]).startswith("def "):
        exec("".join(cell["source"]))
"""
IMPORTED = {
    "canvas": {"Student": "Zoë Right", "ID": "100", "hw1": "7"},
    "moodle": {"Identifier": "Participant 100", "Grade": "7", "Last modified (grade)": ""},
    "brightspace": {"Username": "#zoe", "hw1 Points Grade": "7", "End-of-Line Indicator": "#"},
}


@pytest.fixture(scope="module", params=samples.ENTRY)
def graded(request, new_course):
    course, lms = new_course(), request.param
    works = {
        "Zoë Right": right(course, why="The steps shrink."),
        "wrong": right(course, sgd=samples.UPHILL),
        "blank": filled(course),
        "loop": right(course, double="import time\nwhile True: time.sleep(0.01)"),
        "hog": right(course, double=HOG),
        "dead": right(course, double="import os\nos._exit(1)"),
        "corrupt": samples.as_bytes(right(course))[:300],
        "tampered": filled(course, sgd_test="pass", double_test="pass"),
        "seeker": filled(course, sgd=SEEKER.format(path=str(course / "source/hw1/hw1.ipynb"))),
    }
    download = samples.lms_zip(course.parent / "download.zip", lms, works)
    roster = course.parent / "roster.csv"
    people = ["Zoë,Right,#zoe", *(f"{name},,#{name}" for name in list(works)[1:])]
    header = "First Name,Last Name,Username"
    if lms == "moodle":
        header = "Identifier,Full name"
        people = [f"Participant {number},{name}" for number, name in enumerate(works, 100)]
    roster.write_text("\n".join([header, *people]), "utf-8-sig")
    rows = samples.grade(course, download, "--timeout", 6, "--memory", 400, "--roster", roster)
    return course, lms, {name.rpartition("_")[0]: row for name, row in rows.items()}


def test_scores(graded):
    *_, rows = graded
    assert list(rows["blank"]) == ["student", "status", "score", "max_score", "reason"]
    for name, score in {"Zoë Right": "7", "wrong": "3", "blank": "0", "tampered": "0"}.items():
        row = rows[name]
        assert (row["status"], row["score"], row["max_score"]) == ("graded", score, "10"), name
    assert rows["Zoë Right"]["reason"] == "3 points await marking by hand"


def test_work_that_cannot_be_graded_has_a_reason_and_no_score(graded):
    course, _, rows = graded
    causes = {"loop": "time limit", "hog": "memory limit", "dead": "died", "corrupt": "corrupt"}
    for name, cause in causes.items():
        assert (rows[name]["status"], rows[name]["score"]) == ("ungraded", "")
        assert cause in rows[name]["reason"]
        assert cause in feedback(course, rows[name]["student"])
    assert rows["loop"]["reason"].endswith("in cell double")


def test_the_solutions_cannot_be_found(confinement, graded):
    course, _, rows = graded
    assert rows["seeker"]["score"] == "0"
    assert "found: False" in feedback(course, rows["seeker"]["student"])


def test_feedback_has_the_hint_and_the_class_count_has_the_mistake(graded):
    course, _, rows = graded
    counts = {row["mistake"]: row["students"] for row in table(course, "hw1-mistakes")}
    assert (counts["not written yet"], counts["wrong sign"]) == ("2", "1")
    assert "Likely mistake: wrong sign." in feedback(course, rows["wrong"]["student"])


def test_feedback_keeps_the_secrets(graded):
    course, _, rows = graded
    for name in rows.keys() - {"seeker"}:
        page = feedback(course, rows[name]["student"])
        for secret in ("1234.5", "model answer", samples.RUBRIC):
            assert secret not in page


def test_the_import_file_holds_graded_work_only(graded):
    course, lms, _ = graded
    rows = table(course, f"hw1-{lms}")
    if lms == "canvas":
        assert list(rows[0])[:5] == ["Student", "ID", "SIS User ID", "SIS Login ID", "Section"]
        assert rows.pop(0)["hw1"] == "10"
    assert len(rows) == 5
    assert IMPORTED[lms].items() <= rows[0].items()


def test_feedback_goes_back_in_one_zip_named_as_the_lms_expects(graded):
    course, lms, rows = graded
    name = {
        "canvas": "Zoë Right_100_900100_hw1-feedback.html",
        "moodle": "Zoë Right_100_assignsubmission_file_/hw1-feedback.html",
        "brightspace": "100-55 - Zoë Right - Sep 9, 2024 926 PM/hw1-feedback.html",
    }[lms]
    with zipfile.ZipFile(course / f"grades/hw1-{lms}-feedback.zip") as archive:
        assert archive.read(name).decode() == feedback(course, rows["Zoë Right"]["student"])
        assert len(archive.namelist()) == 5


def test_formgrader_knows_their_names(graded):
    with Course.open(graded[0]).gradebook() as book:
        student = book.find_student("Zoë Right_100")
        assert (student.first_name, student.last_name) == ("Zoë", "Right")
        assert all(None not in (s.first_name, s.last_name) for s in book.students)


def test_every_file_is_reported(graded):
    course, _, rows = graded
    files = table(course, "hw1-files")
    assert sorted(f["student"] for f in files) == sorted(r["student"] for r in rows.values())
