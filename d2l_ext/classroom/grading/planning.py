"""Decide from the names that cells bind and read what runs where, and what each test judges."""

import ast
import dis
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from nbformat import NotebookNode
from nbgrader.utils import is_solution

from d2l_ext.classroom.assignment import (
    Assignment,
    grade_id,
    is_test,
    place_of,
    plain_python,
    statements,
)
from d2l_ext.contract.reading import instructions


@dataclass
class Names:
    binds: set[str] = field(default_factory=set)
    changes: set[str] = field(default_factory=set)  # as `x` in `x[0] = 1` or `x.sort()`
    imports: set[str] = field(default_factory=set)
    reads: set[str] = field(default_factory=set)
    reads_later: set[str] = field(default_factory=set)  # in the bodies of its functions


@cache
def names_in(source: str) -> Names:
    """The global names in an instructor's cell."""
    names, body = Names(), statements(source)
    code = compile(ast.Module(body, []), "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    for step in dis.get_instructions(code):
        if step.opname in ("STORE_NAME", "STORE_GLOBAL"):
            names.binds.add(step.argval)
        elif step.opname.endswith(("_NAME", "_GLOBAL")) and step.argval not in names.binds:
            names.reads.add(step.argval)
    names.reads_later = {i.argval for i in instructions(code) if i.opname == "LOAD_GLOBAL"}
    names.reads |= (names.reads_later | _words(*re.findall(r"(?m)^\s*%.*", source))) - names.binds
    for node in _outside_functions(body):
        if isinstance(node, ast.alias):
            names.imports.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, ast.Expr) or isinstance(getattr(node, "ctx", None), ast.Store):
            names.changes.update(re.findall(r"^(\w+)[.\[]", ast.unparse(node)))
    return names


def _outside_functions(nodes: Any) -> Iterator[ast.AST]:
    for node in nodes:
        if not isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node
            yield from _outside_functions(ast.iter_child_nodes(node))


def _words(*texts: str) -> set[str]:
    return {word for text in texts for word in re.findall(r"\w+", text)}


def _matters(source: str, wanted: set[str]) -> bool:
    names = names_in(source)
    return bool((names.binds | names.changes | names.imports) & {*wanted, "*"})


@dataclass
class Step:
    """What happens for one cell of a submission while it is judged."""

    student: str = ""  # to run in the student's process
    forgiving: bool = False  # of imports that fail
    judge: str = ""  # then to run in the judge's, with the student's values for `needs`
    test: str = ""
    needs: list[str] = field(default_factory=list)
    gives: list[str] = field(default_factory=list)
    judges: list[str] = field(default_factory=list)  # the answers that are wrong if the test fails
    lendable: list[str] = field(default_factory=list)  # those that their own cells define
    model: list[str] = field(default_factory=list)  # the code that defines their right versions


def judges_steps(assignment: Assignment, thorough: bool) -> dict[int, Step]:
    """By place in the instructor's notebook. Unless `thorough`, given cells run only if needed."""
    cells = {i: cell for i, cell in enumerate(assignment.source.cells) if cell.cell_type == "code"}
    steps: dict[int, Step] = {}
    wanted: set[str] = set()
    asked: set[str] = set()
    for i, cell in reversed(cells.items()):
        if is_solution(cell):
            imports = (s for s in statements(cell.source) if isinstance(s, ast.Import))
            steps[i] = Step(judge="\n".join(map(ast.unparse, imports)))
        elif (
            is_test(cell)
            or thorough
            or _matters(cell.source, wanted)
            or names_in(cell.source).imports
        ):
            steps[i] = Step(judge=cell.source, test=grade_id(cell) * is_test(cell))
            asked |= names_in(cell.source).reads
        wanted |= names_in(cell.source).reads if i in steps else set()

    answers: dict[str, int] = {}  # the names that are the student's, and where they are from
    trusted: dict[str, tuple[Names, set[str]]] = {}  # the others, and the answers behind them
    tested: set[int] = set()  # the answer cells that a test has been about
    for i, step in sorted(steps.items()):
        names = names_in(cells[i].source)
        if is_solution(cells[i]):
            modules = {name for name, (its, _) in trusted.items() if name in its.imports}
            public = asked | names_in(assignment.handed_out[i]).binds
            own = (names.binds | names.changes - modules) & public - _words(step.judge)
            answers |= dict.fromkeys(own, i)
            continue
        reads = list(names.reads)
        for name in reads:  # grows, by what the instructor's functions read
            if name in trusted and name not in answers:
                reads += trusted[name][0].reads_later - set(reads)
        step.needs = sorted(answers.keys() & reads)
        behind = {n for name in reads if name in trusted for n in trusted[name][1] if n in answers}
        if step.test and (about := {answers[name] for name in step.needs or behind}):
            about = {place for place in about if place == max(about) or place not in tested}
            tested |= about
            step.judges = sorted(name for name, place in answers.items() if place in about)
            step.lendable = [
                n for n in step.judges if n in names_in(cells[answers[n]].source).binds
            ]
            before = (cell for j, cell in cells.items() if j < i and is_solution(cell))
            step.model = [plain_python(cell.source) for cell in before]
        step.gives = sorted(names.binds)
        for name in names.binds - (names.reads if step.test else set()):
            answers.pop(name, None)
            trusted[name] = (names, behind | set(step.needs))
    return steps


def same_for_everyone(assignment: Assignment) -> set[int]:
    """The places of the given cells whose outputs no answer can change."""
    cells = {i: cell for i, cell in enumerate(assignment.source.cells) if cell.cell_type == "code"}
    personal = {i for i, cell in cells.items() if is_solution(cell) or is_test(cell)}
    while True:
        made = [names_in(cells[i].source) for i in personal if not is_test(cells[i])]
        touched = {name for names in made for name in names.binds | names.changes}
        if not (
            more := {
                i for i in cells.keys() - personal if names_in(cells[i].source).reads & touched
            }
        ):
            return cells.keys() - personal
        personal |= more


def steps_for(
    notebook: NotebookNode, assignment: Assignment, judged: dict[int, Step], known: dict[int, list]
) -> list[tuple[NotebookNode, Step, bool]]:
    """Each code cell of a submission, its step, and whether any mark can depend on it.

    A cell that nothing needs is left out, and takes its outputs from `known`, if they are there.
    """
    plan: list[tuple[NotebookNode, Step, bool]] = []
    wanted: set[str] = set()  # by the cells that count
    shown: set[str] = set()  # by all
    tests_follow = False
    for cell in reversed([cell for cell in notebook.cells if cell.cell_type == "code"]):
        place = place_of(cell)
        step = Step(**vars(judged.get(place, Step())))
        step.forgiving = place is None or is_solution(cell)
        step.student = "" if step.test else cell.source
        if step.test:
            # On the laptop, later cells could use what the visible part of a test defines.
            tests_follow = True
            for line in map(ast.unparse, reversed(statements(assignment.handed_out[place]))):
                if names_in(line).binds & wanted:
                    step.student = f"{line}\n{step.student}"
                    wanted |= names_in(line).reads
        counts = step.forgiving or place in judged or _matters(cell.source, wanted)
        if place in known and not counts and not _matters(cell.source, shown):
            cell.outputs = known[place]
            continue
        mentioned = _words(step.student) if step.forgiving else names_in(step.student).reads
        shown |= mentioned
        wanted |= mentioned if counts else set()
        plan.append((cell, step, counts and tests_follow))
    return plan[::-1]
