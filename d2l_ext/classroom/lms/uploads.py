"""What each LMS takes back: a table of scores, and one zip of feedback."""

import re
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from d2l_ext.classroom.lms.filenames import PATTERNS
from d2l_ext.classroom.lms.register import Student
from d2l_ext.classroom.lms.roster import KEYS

Rows = list[Sequence[str]]
Scores = list[tuple[Student, str]]
ROSTERS = {
    "moodle": "this assignment's grading worksheet as --roster.",
    "brightspace": "an export of grades, with user names and full names, as --roster.",
}


def _canvas(name: str, out_of: str, scores: Scores) -> Rows:
    return [
        ("Student", "ID", "SIS User ID", "SIS Login ID", "Section", name),
        ("Points Possible", "", "", "", "", out_of),
        *((student.name, student.number, "", "", "", score) for student, score in scores),
    ]


def _moodle(name: str, out_of: str, scores: Scores) -> Rows:
    members = ((*member, score) for student, score in scores for member in student.members.items())
    return [
        ("Identifier", "Full name", "Grade", "Maximum Grade", "Last modified (grade)"),
        *((f"Participant {number}", who, score, out_of, "") for number, who, score in members),
    ]


def _brightspace(name: str, out_of: str, scores: Scores) -> Rows:
    known = {key for student, _ in scores for key in student.login}
    keys = [key for key in KEYS if key in known] or ["Username"]
    return [
        (*keys, f"{name} Points Grade", "End-of-Line Indicator"),
        *((*(s.login.get(key, "") for key in keys), score, "#") for s, score in scores),
    ]


TABLES = {"canvas": _canvas, "moodle": _moodle, "brightspace": _brightspace}


def pack_feedback(path: Path, pages: Iterable[tuple[Student, Path]]) -> None:
    partial = path.with_name(f".{path.name}.partial")
    with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for student, page in pages:
            for prefix in _addresses(student):
                archive.write(page, f"{prefix}{page.stem}-feedback.html")
    partial.replace(path)


def _addresses(student: Student) -> list[str]:
    """Canvas and Moodle split a name at each underscore, and take the first number for the id."""

    def plain(name: str) -> str:
        return re.sub(r"[\W\d_]+", " ", name).strip() or "student"

    if student.lms == "moodle":
        return [f"{plain(who)}_{n}_assignsubmission_file_/" for n, who in student.members.items()]
    if student.lms == "canvas":
        return [f"{plain(student.name)}_{student.number}_{student.attempt}_"] * bool(student.number)
    parts = student.file.split("/")
    for part in parts:
        if match := PATTERNS["brightspace"].fullmatch(part):
            return [f"{match['prefix']} - " if re.search(r"\.\w+$", part) else f"{part}/"]
    return []
