"""Every draw can be solved, is about as hard as the others, and is not solved by another's answers.

D2L_EXT_DRAWS sets how many seeds are tried.
"""

import ast
import os
import re
from statistics import median

import pytest
from nbgrader.nbgraderformat import MetadataValidator

from d2l_ext.checks.grader_hooks import OCCASION
from tests.homework import hw2_answers

NAMES = ["hw1", "hw2", "hw3", "hw4"]
SEEDS = range(int(os.environ.get("D2L_EXT_DRAWS", 8)))
each_homework = pytest.mark.parametrize("name", NAMES)


@each_homework
def test_the_model_passes_and_every_declared_mistake_shows(homework, name, monkeypatch):
    monkeypatch.setattr(OCCASION, "rehearsal", True)
    for seed in SEEDS:
        monkeypatch.setattr(OCCASION, "seed", seed + 1)
        assert homework(name, seed).failures({}) == {}, seed


@each_homework
def test_another_courses_answers_earn_at_most_half(homework, name):
    for seed in SEEDS[1:]:
        ours, theirs = homework(name, seed), homework(name, seed - 1).answers()
        lost = sum(ours.points[test] for test in ours.failures(theirs, lends=True))
        assert 2 * lost >= sum(ours.points.values()), seed


@each_homework
def test_the_answers_are_of_about_the_same_length(homework, name):
    def length(work):
        return sum(len(list(ast.walk(ast.parse(code)))) for code in work.answers().values())

    lengths = [length(homework(name, seed)) for seed in SEEDS]
    assert all(abs(n / median(lengths) - 1) < 0.15 for n in lengths)


def test_the_planted_faults_fail(homework):
    for seed in SEEDS:
        work = homework("hw2", seed)
        parts = hw2_answers.RULES + hw2_answers.HALVES
        copied = {f"mended_{x}": f"mended_{x} = case_{x}" for x in parts}
        failures = work.failures(copied, work.released)
        named = [re.search(r"Likely mistake: ([^.]+)", failures[f"test_{x}"])[1] for x in parts]
        sample = next(cell.source for cell in work.source.cells if cell.id == "evidence")
        assert named == re.findall(r"\*(.+?)\*:", sample), seed
        for broken, (answers, lost) in hw2_answers.wrong_mends(work).items():
            assert work.failures(answers, work.released, lost).keys() == set(lost), (broken, seed)


@each_homework
def test_the_visible_checks_tell_a_blank_from_the_model(homework, name):
    work = homework(name, 0)
    assert work.failures(work.answers(), work.released) == {}
    assert work.failures({}, work.released).keys() == work.points.keys()


@each_homework
def test_the_students_copy_holds_no_answer(homework, name):
    work = homework(name, 0)
    text = "\n".join(cell.source for cell in work.released.cells)
    assert not re.search(r"BEGIN|END |Reference\(|Half |_right|@@|mxnet", text)
    assert "YOUR ANSWER HERE" in text
    assert not any(cell.get("outputs") for cell in work.source.cells)


@each_homework
def test_points_are_as_the_text_says(homework, name):
    work = homework(name, 0)
    MetadataValidator().validate_nb(work.source)
    text = "\n".join(cell.source for cell in work.source.cells if cell.cell_type == "markdown")
    graded = [cell for cell in work.source.cells if cell.metadata.get("nbgrader", {}).get("grade")]
    points = [cell.metadata.nbgrader.points for cell in graded]
    stated = []
    for question in re.split(r"(?m)^(?=## )", text):
        total, parts = (
            [int(n) for n in re.findall(rf"(?m)^{level} .*\((\d+) point", question)]
            for level in ("##", "###")
        )
        assert not (total and parts) or total == [sum(parts)], question
        stated += parts or total
    assert points == stated
    assert f"**{sum(points)} points:** {sum(work.points.values())} from tests" in text
    assert all("MARK SCHEME" in cell.source for cell in graded if cell.cell_type == "markdown")


@pytest.mark.parametrize(
    ("name", "cell", "old", "new", "mistake"),
    [
        ("hw1", "average", "average[:] =", "average =", "state not written in place"),
        ("hw1", "average", "average[:] =", "average +=", "average added to itself"),
        ("hw1", "average", "value * value", "value", "gradient not squared"),
        ("hw1", "average", "rho * average + (1 - rho)", "0.75 * average + 0.25", "hard-coded rho"),
        ("hw1", "step", "return ", "return -", "wrong sign"),
        ("hw1", "step", " * g", "", "gradient missing from the step"),
        ("hw1", "step", "return ", "", "no result"),
        ("hw1", "states", "return ", "", "no states"),
        ("hw1", "states", "(feature_dim, 1)", "(4, 1)", "wrong state shape"),
        ("hw1", "adadelta", "p -= d", "p = p - d", "parameters not written in place"),
        ("hw1", "mindful", "(u, d,", "(u, g,", "squared gradients in u"),
        ("hw1", "timed", "= t + 1", "= t", "step count stuck"),
        (
            "hw2",
            "frozen",
            "(states[name] == 0).all()",
            "states[name].iloc[-1] == 0",
            "only the last",
        ),
        ("hw2", "frozen", "* 10", "* 3", "wrong number of steps"),
        ("hw2", "frozen", "== 0", "<= 0", "negative values overlooked"),
        ("hw2", "stride", "-lr if g > 0 else lr", "-lr", "direction ignored"),
        ("hw3", "train", "epochs=", "epochs=1 if name == 'sgd' else ", "other epochs"),
        ("hw3", "last_losses", "validation_loss", "test_loss", "chosen on test loss"),
        ("hw3", "scores", "median", "mean", "mean instead of median"),
        ("hw3", "tune", " < max(values)", "", "best value at the edge"),
        ("hw3", "paired_interval", "ddof=1", "ddof=0", "divided by n"),
        ("hw3", "differences", 'set_index("seed")', "reset_index()", "paired by position"),
        ("hw3", "contest", "values, tuning_", "values, final_", "tuned on the final seeds"),
        ("hw3", "design", "1e-3, 3,", "1e-9, 1e-5,", "hopeless grid"),
        ("hw4", "warm_up", "min(1, t /", "(t /", "warm-up never ends"),
        ("hw4", "orthogonalise", "x @ x.T @ x", "x**3", "elementwise product"),
    ],
)
def test_a_slip_is_named(homework, name, cell, old, new, mistake):
    work = homework(name, 0)
    failures = work.failures({cell: work.cells[cell].replace(old, new)})
    assert f"Likely mistake: {mistake}" in failures[f"test_{cell}"]
