"""One student's result, put together from the autograded notebook and the gradebook."""

import re
from dataclasses import dataclass, field

from nbformat import NotebookNode
from nbgrader.utils import is_grade, is_task

from d2l_ext.classroom.assignment import grade_id, is_test
from d2l_ext.classroom.grading.marks import Mark, Sheet

_MISTAKE = re.compile(r"^Likely mistake: ([^.\n]{1,100})\.", re.MULTILINE)


@dataclass(frozen=True)
class Result:
    score: float | None  # None: ungraded
    told: str  # to the student
    notes: list[str] = field(default_factory=list)  # for the instructor alone
    doubts: list[str] = field(default_factory=list)  # each keeps the mark from the LMS
    mistakes: set[str] = field(default_factory=set)
    awaits_marking: bool = False
    answers: str = ""  # a digest of all that the student wrote

    def __add__(self, other: "Result") -> "Result":
        """For an assignment with several notebooks."""
        return Result(
            None if self.score is None or other.score is None else self.score + other.score,
            "; ".join(filter(None, dict.fromkeys([self.told, other.told]))),
            self.notes + other.notes,
            self.doubts + other.doubts,
            self.mistakes | other.mistakes,
            self.awaits_marking or other.awaits_marking,
            self.answers + other.answers,
        )

    @property
    def reason(self) -> str:
        return "; ".join(filter(None, [*self.doubts, self.told, *self.notes]))


def points(cell: NotebookNode) -> float:
    return float(cell.metadata.nbgrader.points) if is_grade(cell) or is_task(cell) else 0


def max_score(notebook: NotebookNode) -> float:
    return sum(map(points, notebook.cells))


def number(value: float | None) -> str:
    return "" if value is None else f"{round(value, 2):g}"


def assess(notebook: NotebookNode, sheet: Sheet) -> Result:
    facts = notebook.metadata.d2l_ext
    marked = [(c, sheet.marks[grade_id(c)]) for c in notebook.cells if grade_id(c) in sheet.marks]
    mistakes = {
        name
        for cell, _ in marked
        for output in cell.get("outputs", ())
        if output.get("ename") == "CheckFailed"
        for name in _MISTAKE.findall(output.evalue)
    }
    unmarked = [cell for cell, mark in marked if mark.score is None]
    shared = {"notes": list(facts.notes), "mistakes": mistakes, "answers": facts.get("answers", "")}
    if any(map(is_test, unmarked)):
        return Result(None, facts.stopped or "not every test has run", **shared)
    told = [
        unmarked and f"{number(sum(map(points, unmarked)))} points await marking by hand",
        sheet.late_penalty and f"late penalty of {number(sheet.late_penalty)}",
        facts.stopped,
    ]
    doubts = [why for cell, mark in marked if (why := _doubt(cell, mark, facts.get("doubts", {})))]
    score = max(0, sum(mark.score or 0 for _, mark in marked) - sheet.late_penalty)
    said = "; ".join(str(note) for note in told if note)
    return Result(score, said, doubts=doubts, awaits_marking=bool(unmarked), **shared)


def _doubt(cell: NotebookNode, mark: Mark, doubts: dict[str, str]) -> str | None:
    name, again = grade_id(cell), "mark it again in formgrader"
    if (mark.score or 0) > points(cell) + mark.extra:
        return f"{name} has {number(mark.score)} of {number(points(cell))} points: {again}"
    if mark.to_review:
        return f"the work or its points have changed since {name} was marked by hand: {again}"
    if name in doubts and (mark.score or 0) < points(cell) + mark.extra and not mark.by_hand:
        return f"{doubts[name]}, or mark it in formgrader"
    return None
