"""Put each student's notebook from a download in submitted/, and account for every other file."""

import io
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from d2l_ext.classroom import storage
from d2l_ext.classroom.assignment import Assignment, grade_id
from d2l_ext.classroom.lms.downloads import Entry, UnusableError, file_entry, open_download, unzip
from d2l_ext.classroom.lms.filenames import FOLDERS, Sender, is_clutter, senders
from d2l_ext.classroom.lms.register import Register, Student
from d2l_ext.classroom.restoring import UnreadableError, WrongNotebookError, read_cells, sort_cells
from d2l_ext.errors import UserError

USED = "used"
NO_STUDENT = "its name and place do not say whose it is"
_CLUTTER = "a system file or checkpoint"
_NOT_A_NOTEBOOK = "not a notebook"


class Fate(NamedTuple):
    """What became of one file."""

    file: str
    student: str
    outcome: str


@dataclass(frozen=True)
class _Candidate:
    entry: Entry
    sender: Sender
    content: bytes
    worked_on: bool
    fault: str = ""

    def recency(self) -> tuple:
        copy_number = re.search(r"(?:\(|-|Copy)(\d{1,3})\)?\.ipynb$", self.entry.name)
        number = int(copy_number[1]) if copy_number else 0
        return (self.worked_on, self.sender.attempt or 0, self.entry.modified, number)


def collect(registers: list[Register], download: Path) -> list[Fate]:
    """There is a register for each of the assignment's notebooks."""
    with open_download(download) as entries:
        owners = senders(entries, zipped=download.is_file())
        if not owners:
            raise UserError(
                f"found no student in {download}: it should be a Canvas, Moodle or Brightspace "
                "download, or hold one folder for each student"
            )
        sent: dict[tuple[Register, str], list[tuple[Entry, Sender]]] = defaultdict(list)
        for register, (entry, sender) in product(registers, owners.items()):
            sent[register, register.enrol(sender)].append((entry, sender))
        fates = {
            entry.name: ("", _CLUTTER if is_clutter(entry) else entry.refusal or NO_STUDENT)
            for entry in entries
            if entry not in owners and entry.parts[-1]
        }
        found_any = False
        for (register, key), files in sent.items():
            student, path = register.students[key], register.assignment.file("submitted", key)
            if student.lms == "moodle" and download.is_file():  # only its zip says when it was made
                when = int(max(entry.modified for entry, _ in files))
                files = [(entry, replace(sender, attempt=when)) for entry, sender in files]
            candidates, others = _examine(register.assignment, files)
            for entry, outcome in _take_latest(path, student, candidates, others).items():
                if entry not in others or entry.name not in fates:
                    fates[entry.name] = (student.label, outcome)
            found_any |= bool(candidates)
    if not found_any and len(sent) > len(registers):
        name = registers[0].assignment.name
        raise UserError(f"{download} holds no copy of {name}; is it the right download?")
    for register in registers:
        register.save()
    return [Fate(file, *fate) for file, fate in sorted(fates.items())]


def enrol_collected(register: Register) -> None:
    """Add those whose work came by `nbgrader collect`, or was put in submitted/ by hand."""
    assignment, top = register.assignment, register.assignment.course.top("submitted")
    for key in sorted(folder.name for folder in top.glob("[!.]*")):
        path = assignment.file("submitted", key)
        if not path.parent.is_dir():
            continue
        student = register.students.setdefault(key, Student(key))
        taken = {other.file("submitted", key) for other in assignment.siblings} - {path}
        notebooks = sorted(set(path.parent.glob("*.ipynb")) - taken)
        if notebooks and notebooks != [path]:
            files = [(file_entry(file, top), Sender(FOLDERS, key)) for file in notebooks]
            _take_latest(path, student, *_examine(assignment, files))
    if not register.students:
        raise UserError(f"nobody has submitted {assignment.name} yet; name a download to grade")


def _examine(
    assignment: Assignment, files: list[tuple[Entry, Sender]]
) -> tuple[list[_Candidate], dict[Entry, str]]:
    """One student's possible submissions, and why each other file is none."""
    candidates, others = [], {}
    queue = [(entry, sender, True) for entry, sender in files]
    for entry, sender, outermost in queue:
        name = entry.parts[-1].lower()
        if not name:
            continue
        content = b""
        try:
            if is_clutter(entry):
                others[entry] = _CLUTTER
            elif name.endswith(".zip") and outermost:
                inside = unzip(io.BytesIO(entry.read()), f"{entry.name}/")
                queue += ((replace(e, modified=entry.modified), sender, False) for e in inside)
                others[entry] = "a zip; its files are listed separately"
            elif Path(name).suffix in ("", ".ipynb", ".json", ".txt"):  # as browsers rename them
                content = entry.read()
                worked_on = _differs_from_handout(assignment, name, content)
                candidates.append(_Candidate(entry, sender, content, worked_on))
            else:
                others[entry] = _NOT_A_NOTEBOOK
        except WrongNotebookError as error:
            others[entry] = str(error)
        except (UnreadableError, UnusableError) as error:
            if ".ipynb" in name:
                candidates.append(_Candidate(entry, sender, content, True, fault=str(error)))
            else:
                others[entry] = str(error) if isinstance(error, UnusableError) else _NOT_A_NOTEBOOK
    sound = [candidate for candidate in candidates if not candidate.fault]
    for wreck in (c for c in candidates[:] if c.fault and len(assignment.siblings) > 1):
        # Of several notebooks, only its name can say which it was, or else that one is missing.
        name = wreck.entry.parts[-1].lower()
        named = [other for other in assignment.siblings if other.notebook_name.lower() in name]
        if assignment not in (named or [assignment] * (assignment.has_points and not sound)):
            candidates.remove(wreck)
            others[wreck.entry] = wreck.fault
    return candidates, others


def _differs_from_handout(assignment: Assignment, name: str, content: bytes) -> bool:
    cells = read_cells(content)
    sort_cells(assignment, cells)  # refuses another assignment's notebook

    def likeness(other: Assignment) -> tuple:
        marks = {*other.handed_out, *filter(None, map(grade_id, other.master.cells))}
        shared = marks & {text for cell in cells for text in (cell.source, cell.grade_id)}
        return len(shared), -len(marks), other.notebook_name.lower() in name

    if max(assignment.siblings, key=likeness) is not assignment:
        raise WrongNotebookError(f"it is another of {assignment.name}'s notebooks")
    return [cell.source for cell in cells] != assignment.handed_out


def _take_latest(
    path: Path, student: Student, candidates: list[_Candidate], others: dict[Entry, str]
) -> dict[Entry, str]:
    def refuse(problem: str) -> dict[Entry, str]:
        student.problem = problem
        return others | {candidate.entry: problem for candidate in candidates}

    if not candidates:
        sent = "; ".join(f"{entry.parts[-1]}: {why}" for entry, why in list(others.items())[:3])
        if not path.exists():
            refuse(f"no notebook to grade ({sent or 'no file was sent'})")
        return others
    versions = len({candidate.content for candidate in candidates})
    latest = max(candidates, key=_Candidate.recency)
    undated = versions > 1 and any(candidate.sender.attempt is None for candidate in candidates)
    outcomes = others | {c.entry: f"superseded by {latest.entry.name}" for c in candidates}
    offered = storage.digest(*(c.content for c in (candidates if undated else [latest])))
    attempt = latest.sender.attempt or student.attempt
    replaced = student.lms == "moodle" and offered in student.earlier  # its times can be alike
    if student.attempt > attempt or (student.attempt == attempt and replaced):
        return outcomes | {latest.entry: f"superseded by {student.file}, of another download"}
    student.earlier = sorted({*student.earlier, student.digest} - {offered, ""})
    # Work seen before is not copied again, so a repair made in submitted/ stays.
    if offered != student.digest or not path.exists():
        student.problem = latest.fault if not latest.content else ""
        if undated:
            student.problem = "several attempts, with dates in a form that could not be read"
        if path.exists() and (student.problem or path.read_bytes() != latest.content):
            storage.set_aside(path)
        if not student.problem:
            storage.write(path, latest.content)
    student.file, student.digest, student.attempt = latest.entry.name, offered, attempt
    student.late = latest.sender.late
    student.note = (
        f"took {latest.entry.parts[-1]}, the latest of {versions}" if versions > 1 else ""
    )
    return refuse(student.problem) if undated else outcomes | {latest.entry: latest.fault or USED}
