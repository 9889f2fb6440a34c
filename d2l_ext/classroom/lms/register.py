"""What is remembered about each student's copy of a notebook between one download and the next."""

import re
from dataclasses import asdict, dataclass, field

from d2l_ext.classroom import storage
from d2l_ext.classroom.assignment import Assignment
from d2l_ext.classroom.lms.filenames import FOLDERS, Sender

# What a path, a glob or a formgrader address would take for syntax.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\<>:"|?*\[\]#%&+,]|^[.\s]|[.\s]$')
_LONGEST_ID = 50


@dataclass
class Student:
    label: str
    name: str = ""
    lms: str = FOLDERS
    number: str = ""
    login: dict[str, str] = field(default_factory=dict)  # Brightspace's key columns
    members: dict[str, str] = field(default_factory=dict)  # Moodle's participants and their names
    code: str = ""  # the institution's id, if the download's names have it
    late: bool = False
    earlier: list[str] = field(default_factory=list)  # digests of work that was replaced
    file: str = ""  # the name in the download of the notebook last taken
    digest: str = ""
    attempt: int = 0
    note: str = ""
    problem: str = ""  # why the last download gave nothing to grade

    @property
    def is_confirmed(self) -> bool:
        """Whether we know for sure whom the LMS would give the mark to."""
        return bool(self.number if self.lms == "canvas" else self.login or self.members)


class Register:
    def __init__(self, assignment: Assignment) -> None:
        further = "" if assignment is assignment.siblings[0] else f"/{assignment.notebook_name}"
        self.assignment = assignment
        self._path = assignment.course.records / "assignments" / f"{assignment.name}{further}.json"
        record = storage.load_record(self._path)
        self.students = {key: Student(**kept) for key, kept in record.get("students", {}).items()}
        self.reports: dict[str, str] = record.get("reports", {})  # digests, to notice edits
        self.roster: list[dict[str, str]] = record.get("roster", [])
        self._numbered = {(s.lms, s.number): key for key, s in self.students.items() if s.number}

    def enrol(self, sender: Sender) -> str:
        """The sender's nbgrader id, which outlasts a change of name in the LMS."""
        key = self._numbered.get((sender.lms, sender.number)) or _safe_id(sender.label)
        if key not in self.students:
            self.students[key] = Student(sender.label, sender.name, sender.lms, sender.number)
        if sender.number:
            self.students[key].name, self.students[key].code = sender.name, sender.code
            self._numbered[sender.lms, sender.number] = key
        return key

    def save(self) -> None:
        students = {key: asdict(student) for key, student in self.students.items()}
        record = {"students": students, "reports": self.reports, "roster": self.roster}
        storage.save_record(self._path, record)


def _safe_id(label: str) -> str:
    safe = _UNSAFE.sub("_", label[:_LONGEST_ID])
    return safe if safe == label else f"{safe}-{storage.digest(label.encode())[:6]}"
