"""Accept a student's rule, or say what is wrong with it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from d2l_ext import backends
from d2l_ext.checks.comparison import same_moves
from d2l_ext.checks.diagnosis import Diagnosis, Recorded, named
from d2l_ext.checks.failure import CheckFailed, require
from d2l_ext.checks.grader_hooks import OCCASION
from d2l_ext.checks.inputs import Inputs, make_inputs
from d2l_ext.checks.reference import Reference, UnsoundReference
from d2l_ext.checks.tracing import InitStates, Rule, Settings, Trace, trace


class _Trial(NamedTuple):
    reference: Reference
    settings: Settings
    inputs: Inputs
    right: list[Trace]  # any of these will do

    def accepts(self, actual: Trace) -> bool:
        if self.reference.keeps_gradients and actual.changes_a_gradient:
            return False
        return any(same_moves(expected, actual, self.reference.slack) for expected in self.right)

    def hold(self, rule: Rule, init_states: InitStates, recorded: Recorded = ()) -> None:
        run = partial(trace, rule, init_states, inputs=self.inputs)
        if self.accepts(actual := run(self.settings)):
            return
        lines = [f"The rule is not right yet, with hyperparams {dict(self.settings)}."]
        if actual.error:
            where = f"Step {actual.steps + 1}" if actual.params else "Making the states"
            lines.append(f"{where} raised {actual.error}")
        elif table := self.reference.first_difference(self.right[0], actual, self.inputs):
            lines.append(table)
        lines += Diagnosis(*self[:3], self.right[0], actual, run, recorded).lines()
        raise CheckFailed("\n".join(lines))


def check_rule(trainer_fn: Rule, init_states: InitStates, reference: Reference) -> None:
    """Return quietly if the rule moves the parameters as `reference` does; else CheckFailed."""
    require(callable(trainer_fn), "Pass the rule itself, a function, as the first argument.")
    require(callable(init_states), "Pass the function that makes the states, not its result.")
    if OCCASION.rehearsal:
        require_sound(reference)
    with np.errstate(all="ignore"):  # a wrong rule may well give NaN
        for trial in _trials(reference):
            trial.hold(trainer_fn, init_states)


def check_moves(
    rule: Rule,
    init_states: InitStates,
    hyperparams: Settings,
    gradients: Any,
    expected: Any,
    mistakes: Recorded = (),
    **options: Any,
) -> None:
    """`check_rule` against recorded numbers, for a test that students can read.

    `gradients` and `expected` have a row for each step, and a column for each number in the
    parameters. A mistake's numbers are the sums of its moves. `options` are those of a Reference.
    """
    others = {key: value / 2 for key, value in hyperparams.items()}  # to find one that is not read
    reference = Reference("", [hyperparams, others], gradients=gradients, **options)
    changes = zip(*make_inputs(reference.shapes, None, expected), strict=True)
    params = [np.cumsum([start, *moves], axis=0) for start, moves in changes]
    right = Trace(params, [0 * p[:1] for p in params], False, None)  # of states, only the start
    trial = _Trial(reference, hyperparams, reference.inputs(), [right])
    with np.errstate(all="ignore"):
        trial.hold(rule, init_states, mistakes)
        again = trace(rule, init_states, hyperparams, trial.inputs)
        require(trial.accepts(again), named("memory outside the states"))


def require_sound(reference: Reference) -> None:
    """Refuse a reference if a rule with one of its declared mistakes would pass."""
    with np.errstate(all="ignore"), backends.using("numpy"):
        trials = list(_trials(reference))
        for mistake in reference.mistakes:
            for edit in mistake.edits:
                which = f"the mistake {mistake.name!r}, {dict(edit)},"
                if not (wrong := reference.edited(edit)):
                    raise UnsoundReference(f"{which} edits text that is not in the source")
                if all(t.accepts(wrong.trace(t.settings, t.inputs)) for t in trials):
                    raise UnsoundReference(
                        f"{which} cannot be seen: a rule that makes it would pass. Give the "
                        "Reference more steps, or gradients or settings that show it"
                    )


def _trials(reference: Reference) -> Iterator[_Trial]:
    inputs, usual = reference.inputs(), reference.settings[0]
    as_usual = reference.trace(usual, inputs)
    for settings in reference.settings:
        expected = as_usual if settings is usual else reference.trace(settings, inputs)
        if expected.error:
            raise UnsoundReference(f"the Reference's own rule raised {expected.error}")
        yield _Trial(reference, settings, inputs, [expected])
    for key, value in reference.optional.items():  # a rule may ignore the key, but not misuse it
        settings = {**usual, key: value}
        yield _Trial(reference, settings, inputs, [reference.trace(settings, inputs), as_usual])
    # States of a fixed size pass all of the above.
    shapes = [tuple(n + 3 * (n > 1) for n in shape) for shape in reference.shapes]
    wider = replace(reference, shapes=shapes, gradients=None, steps=3)
    if not (expected := wider.trace(usual, inputs := wider.inputs())).error:
        yield _Trial(wider, usual, inputs, [expected])
