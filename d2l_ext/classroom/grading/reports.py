"""The tables in grades/: scores, mistakes, files, and what the LMS imports."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

from d2l_ext.classroom import storage
from d2l_ext.classroom.grading.assessment import Result, max_score, number
from d2l_ext.classroom.lms import uploads
from d2l_ext.classroom.lms.collecting import NO_STUDENT, USED, Fate
from d2l_ext.classroom.lms.register import Register

_NAMED_AT_MOST = 10


class Reports:
    """Each method writes a table, and yields what the instructor should be told of it."""

    def __init__(self, registers: list[Register], results: dict[str, Result]) -> None:
        self._register, self._assignment = registers[0], registers[0].assignment
        self._keys = sorted(results)
        # As known from a notebook that they did hand in.
        known = ([register.students[key] for register in registers] for key in self._keys)
        students = (max(records, key=lambda student: bool(student.file)) for records in known)
        self._results = list(zip(students, map(results.__getitem__, self._keys), strict=True))
        self._out_of = number(sum(max_score(part.master) for part in self._assignment.siblings))

    def write(self, fates: list[Fate] | None) -> list[str]:
        remarks = self._remarks()
        told = [*self._scores(fates or []), *remarks, *self._mistakes()]
        for lms in sorted({student.lms for student, _ in self._results} & uploads.TABLES.keys()):
            told += self._uploads(lms)
        told += self._files(fates) if fates is not None else ()
        self._register.save()
        return told

    def _remarks(self) -> list[str]:
        """Add to each result's notes. None of them changes a mark."""
        alike = defaultdict(list)
        for student, result in self._results:
            alike[result.answers].append(student.label)
        lines = []
        for student, result in self._results:
            if result.answers and len(group := alike[result.answers]) > 1:
                other = group[group[0] == student.label]
                more = f" and {len(group) - 2} more" * (len(group) > 2)
                result.notes.append(f"identical to the work of {other}{more}")
            result.notes.extend(["late, says Canvas"] * student.late)
            lines += [f"{student.label}: {'; '.join(result.notes)}"] if result.notes else []
            result.notes.extend(filter(None, [student.note]))
        return ["For you to look at; no mark was changed:", *_some(lines)] if lines else []

    def _scores(self, fates: list[Fate]) -> Iterator[str]:
        strays = (f.file for f in fates if f.outcome == NO_STUDENT and f.file.endswith(".ipynb"))
        results = [(student.label, result) for student, result in self._results]
        results += ((file, Result(None, NO_STUDENT)) for file in strays)
        rows = [("student", "status", "score", "max_score", "reason")]
        for who, result in results:
            status = "ungraded" if result.score is None else "graded"
            rows.append((who, status, number(result.score), self._out_of, result.reason))
        ungraded = [f"{who}: {result.reason}" for who, result in results if result.score is None]
        yield from self._table("", rows)
        yield f"{len(results) - len(ungraded)} graded, {len(ungraded)} ungraded: {self._path('')}"
        yield from _some(ungraded)
        if held := [f"{who}: {'; '.join(r.doubts)}" for who, r in results if r.doubts]:
            yield f"{len(held)} held back from the LMS's files:"
            yield from _some(held, len(held))
        if waiting := sum(result.awaits_marking for _, result in results):
            yield f"{waiting} await marking in formgrader. Then run this again, before you import."

    def _mistakes(self) -> Iterator[str]:
        counts = Counter(name for _, result in self._results for name in sorted(result.mistakes))
        rows = [(name, str(count)) for name, count in counts.most_common()]
        yield from self._table("-mistakes", [("mistake", "students"), *rows])
        if rows:
            yield f"Commonest mistakes: {self._path('-mistakes')}"
            yield from _some([f"{count} x {name}" for name, count in rows])

    def _uploads(self, lms: str) -> Iterator[str]:
        # An empty cell could erase a grade in the LMS, so work without a sure mark has no row.
        name, roster = self._assignment.name, self._register.roster
        marked = [
            (student, number(result.score), key)
            for key, (student, result) in zip(self._keys, self._results, strict=True)
            if student.lms == lms and result.score is not None and not result.doubts
        ]
        scores = [(student, score) for student, score, _ in marked if student.is_confirmed]
        yield from self._table(f"-{lms}", uploads.TABLES[lms](name, self._out_of, scores))
        yield f"To import into {lms.title()}: {self._path(f'-{lms}')}"
        if unsure := [student.label for student, *_ in marked if not student.is_confirmed]:
            if lms == "canvas":
                yield "  Anonymous submissions are left out: enter their scores by hand."
            elif not roster:
                yield f"  The download does not confirm who is who: pass {uploads.ROSTERS[lms]}"
            else:
                who = "These have no sure match" if scores else "Nobody matched"
                yield f"  {who} in the roster: is it the right one? Or enter them by hand."
            yield from _some([f"{who}: left out" for who in unsure], len(unsure) * bool(scores))
        archive = self._path(f"-{lms}-feedback").with_suffix(".zip")
        parts = product(marked, (part for part in self._assignment.siblings if part.has_points))
        pages = ((who, part.file("feedback", key, ".html")) for (who, _, key), part in parts)
        uploads.pack_feedback(archive, pages)
        yield f"To upload as feedback: {archive}"

    def _files(self, fates: list[Fate]) -> Iterator[str]:
        yield from self._table("-files", [("file", "student", "outcome"), *fates])
        unused = [f"{fate.file}: {fate.outcome}" for fate in fates if fate.outcome != USED]
        yield f"{len(fates)} files in the download, {len(unused)} not used: {self._path('-files')}"
        yield from _some(unused)

    def _path(self, suffix: str) -> Path:
        return self._assignment.course.grades / f"{self._assignment.name}{suffix}.csv"

    def _table(self, suffix: str, rows: Iterable[Sequence[str]]) -> Iterator[str]:
        text = io.StringIO()
        csv.writer(text).writerows(map(_as_text, row) for row in rows)
        path, content = self._path(suffix), text.getvalue().encode()
        ours = (self._register.reports.get(path.name), storage.digest(content))
        if path.exists() and storage.digest(path.read_bytes()) not in ours:
            yield f"You had edited {path.name}; your version is now {storage.set_aside(path)}"
        storage.write(path, content)
        self._register.reports[path.name] = ours[1]


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from taking a name for a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _some(lines: list[str], most: int = 0) -> Iterator[str]:
    most = most or _NAMED_AT_MOST
    for line in lines[:most]:
        yield "  " + "".join(c if c.isprintable() else " " for c in line)  # no terminal escapes
    if len(lines) > most:
        yield f"  and {len(lines) - most} more"
