"""Put a student's work into the instructor's notebook, whatever was done to the copy."""

import base64
import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell
from nbgrader.utils import is_solution

from d2l_ext.classroom import storage
from d2l_ext.classroom.assignment import Assignment, grade_id, is_test
from d2l_ext.lessons.disarming import disarmed

MOST_CELLS = 2000
DELETED = "This cell was missing from the submission. The answer may be in a cell nearby."
ELSEWHERE = "This cell was left as it was. The answer may be in a cell nearby."
_SOURCE_MARKS = re.compile("BEGIN (SOLUTION|HIDDEN TESTS|MARK SCHEME)")


class UnreadableError(ValueError):
    """The file is not a notebook. The message is the reason to report."""


class WrongNotebookError(UnreadableError):
    """The file is a notebook, but not this assignment's."""


@dataclass(frozen=True)
class Written:
    """All that is taken from a submitted cell."""

    kind: str
    source: str
    grade_id: str
    attachments: dict[str, dict[str, str]]


def read_cells(content: bytes) -> list[Written]:
    """More forgiving than nbformat, which refuses a notebook for faults that cost no answer."""
    try:
        cells = json.loads(content)["cells"]
        if len(cells) <= MOST_CELLS:
            return [_written(cell) for cell in cells]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        detail = "it is empty" if not content.strip() else "it is not a notebook's JSON"
        raise UnreadableError(f"corrupt file: {detail}") from error
    raise UnreadableError(f"the notebook has more than {MOST_CELLS} cells")


def _written(cell: dict[str, Any]) -> Written:
    text = "".join(cell.get("source") or "").replace("\r\n", "\n")
    name = ((cell.get("metadata") or {}).get("nbgrader") or {}).get("grade_id")
    pictures = {}
    for label, bundle in (cell.get("attachments") or {}).items():
        for kind in {"image/png", "image/jpeg"} & bundle.keys():
            with suppress(ValueError):
                picture = base64.b64decode("".join(bundle[kind]))
                pictures[label] = {kind: base64.b64encode(picture).decode()}
    source = text.encode(errors="replace").decode()
    return Written(cell.get("cell_type", "code"), source, str(name or ""), pictures)


def sort_cells(
    assignment: Assignment, cells: list[Written]
) -> tuple[dict[int, list[Written]], dict[int, list[Written]]]:
    """By place in the master: the copies of that cell, and the student's own cells after it."""
    master = assignment.master.cells
    by_name = {grade_id(cell): i for i, cell in enumerate(master) if grade_id(cell)}
    by_text = defaultdict(list)
    for i, source in enumerate(assignment.handed_out):
        by_text[source.strip()].append(i)
    copies, added, last = defaultdict(list), defaultdict(list), -1
    for cell in cells:
        alike = by_text.get(cell.source.strip(), []) if cell.source.strip() else []
        place = by_name.get(cell.grade_id)
        if place is None and alike:
            place = next((i for i in alike if i > last), alike[-1])
        if place is not None:
            copies[place].append(cell)
            last = place
        elif cell.source.strip():
            added[last].append(cell)
    answers = [i for i, cell in enumerate(master) if is_solution(cell)]
    if 2 * sum(i in copies for i in answers) <= len(answers) and 3 * len(copies) <= len(master):
        raise WrongNotebookError(f"the notebook is not a copy of {assignment.name}")
    return dict(copies), dict(added)


def restore(assignment: Assignment, content: bytes) -> NotebookNode:
    """The master's cells in the master's order, with the student's answers and added cells."""
    written = read_cells(content)
    copies, added = sort_cells(assignment, written)
    cells: list[NotebookNode] = []
    notes = []
    if any(_SOURCE_MARKS.search(cell.source) for cell in written):
        notes.append("looks like a source notebook: it has solutions' or hidden tests' markers")
    waiting = added.get(-1, [])
    for place, original in enumerate(assignment.master.cells):
        cell = nbformat.from_dict(original)
        if not is_test(cell):  # without any mark scheme
            cell.source = assignment.handed_out[place]
        found = copies.get(place, [])
        edited = [c for c in found if c.source.strip() != assignment.handed_out[place].strip()]
        # Added cells run after a deleted cell that they may need or replace, but before a test.
        if found or is_test(cell):
            cells += map(_own, waiting)
            waiting = []
        if is_solution(cell):
            if not found:
                notes.append(f"answer cell {grade_id(cell)} was missing")
                cell.source = f"# {DELETED}" if cell.cell_type == "code" else DELETED
            elif edited and cell.cell_type == "code":
                cells += (_own(earlier, "code") for earlier in edited[:-1])
                cell.source = edited[-1].source
            elif edited:
                cell.source = disarmed("\n\n".join(dict.fromkeys(c.source for c in edited)))
                cell.attachments = {k: v for c in edited for k, v in c.attachments.items()}
            elif cell.cell_type == "markdown" and _has_words_near(place, added):
                cell.source = ELSEWHERE  # which is not "no response", so it awaits marking
        elif cell.cell_type == "code" and not is_test(cell):
            # A student may have added an import to a given cell. The given one has the last word.
            cells += (_own(changed, "code") for changed in edited)
        cells.append(cell)
        waiting = waiting + added.get(place, [])
    cells += map(_own, waiting)
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    handed_out = {"".join(source.split()) for source in assignment.handed_out}
    own = [text for cell in written if (text := "".join(cell.source.split())) not in handed_out]
    facts = {"notes": notes, "answers": storage.digest("".join(own).encode()) * any(own)}
    metadata = {**assignment.master.metadata, "d2l_ext": facts}
    return nbformat.from_dict(
        {"nbformat": 4, "nbformat_minor": 5, "metadata": metadata, "cells": cells}
    )


def _has_words_near(place: int, added: dict[int, list[Written]]) -> bool:
    """In any cell just below an answer's, or in prose above it, as if typed into the question."""
    above = (cell for i in (place - 2, place - 1) for cell in added.get(i, ()))
    return place in added or any(cell.kind != "code" for cell in above)


def _own(cell: Written, kind: str | None = None) -> NotebookNode:
    if (kind or cell.kind) == "code":
        return new_code_cell(cell.source)
    return new_markdown_cell(disarmed(cell.source), attachments=cell.attachments)
