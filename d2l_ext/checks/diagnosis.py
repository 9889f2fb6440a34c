"""Name the mistake behind a wrong trace."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from d2l_ext.checks.comparison import RELATIVE, ROUNDING, moves, paired_states, same_moves
from d2l_ext.checks.failure import likely
from d2l_ext.checks.inputs import Inputs
from d2l_ext.checks.reference import Reference
from d2l_ext.checks.tracing import Settings, Trace

Recorded: TypeAlias = Sequence[tuple[str, str, Any]]  # each mistake's name, hint and numbers

# Those that any rule can show, for the docs. The others are in the catalogue.
HINTS = {
    "not written yet": "Replace `raise NotImplementedError()` with your code.",
    "unknown hyperparameter": "The keys given are {keys}.",
    "no states": "The function that makes the states gave no array. Is its `return` missing?",
    "shared buffer": "Two of the states are the same array, so writing one overwrites the other.",
    "states do not start at zero": "Before the first step nothing has been seen, and each call "
    "must make new arrays.",
    "wrong state shape": "The parameters have shapes {parameters}, but the states have {states}. "
    "They must follow the function's argument.",
    "memory outside the states": "Two runs from fresh states differ. Keep what the rule "
    "remembers, such as a count of steps, in `states` or `hyperparams`, not in an attribute or "
    "an outer variable.",
    "division by zero": "A length or a count can be zero. What should happen then?",
    "gradient changed": "`g *= ...` and `g[:] = ...` write into the caller's `p.grad`.",
    "parameters not written in place": "They never change. `p = ...` only points the name p at a "
    "new array, and the caller keeps the old one.",
    "state not written in place": "A state never changes. Either nothing updates it, or "
    "`name = ...` points the name at a new array, which is forgotten when the function returns.",
    **dict.fromkeys(
        ("weights skipped", "bias skipped"),
        "One parameter never moves. Has each parameter its states, and is the whole update inside "
        "the loop?",
    ),
}


def named(name: str, **facts: object) -> str:
    return likely(name, HINTS[name].format(**facts))


@dataclass(frozen=True)
class Diagnosis:
    reference: Reference
    settings: Settings
    inputs: Inputs
    expected: Trace
    actual: Trace
    rerun: Callable[[Settings], Trace]  # traces the student's rule again
    recorded: Recorded = ()  # the numbers are the sums of the moves

    def lines(self) -> list[str]:
        """One for each mistake recognised."""
        if line := next(self._faults_of_form(), None):
            return [line]
        if self.actual.error:
            return []
        return (
            self._known_mistakes(1)
            or list(self._recorded_mistakes())[:1]
            or list(self._things_never_written())
            or list(self._keys_never_used())
            or self._known_mistakes(2)
        )

    def _faults_of_form(self) -> Iterator[str]:
        actual, error = self.actual, self.actual.error or ""
        given, wanted = ([state[0] for state in run.states] for run in (actual, self.expected))
        if error.startswith("NotImplementedError"):
            yield named("not written yet")
        key = re.match(r"KeyError: '(.*)'", error)
        if key and self.rerun({**self.settings, key[1]: 0.5}).error != error:  # not the states' key
            yield named("unknown hyperparameter", keys=", ".join(self.settings))
        if error and actual.params and wanted and not given:
            yield named("no states")
        if actual.shares_a_buffer:
            yield named("shared buffer")
        if any(state.any() for state in given) and not any(state.any() for state in wanted):
            yield named("states do not start at zero")
        shapes = [state.shape for state in given]
        if error and given and not {state.shape for state in wanted} <= set(shapes):
            parameters = [values.shape for values in self.inputs.start]
            yield named("wrong state shape", parameters=parameters, states=shapes[:8])
        if not error and not same_moves(actual, self.rerun(self.settings)):
            yield named("memory outside the states")
        if self.reference.keeps_gradients and actual.changes_a_gradient:
            yield named("gradient changed")

    def _recorded_mistakes(self) -> Iterator[str]:
        sums = np.concatenate([(p[-1] - p[0]).ravel() for p in self.actual.params])
        sums[~np.isfinite(sums)] = np.nan
        for name, hint, numbers in self.recorded:
            if np.allclose(sums, np.array(numbers, float), RELATIVE, ROUNDING, equal_nan=True):
                yield likely(name, hint)

    def _known_mistakes(self, count: int) -> list[str]:
        """The `count` mistakes that, made together, give exactly this trace."""
        forms = None if count == 1 else 1  # pairing every form of each would take over a second
        edits = [(m, edit) for m in self.reference.mistakes for edit in m.edits[:forms]]
        looks = (1, self._telling_steps())  # one step clears most suspects
        for chosen in combinations(edits, count):
            suspect = self.reference.edited(*(edit for _, edit in chosen))
            if suspect and all(self._is_like(suspect, steps) for steps in looks):
                return [likely(mistake.name, mistake.hint) for mistake, _ in chosen]
        return []

    def _telling_steps(self) -> int:
        """Well past the first fault, but not so far that a wrong rule's rounding takes over."""
        names = self.reference.parameter_names
        changes = moves(self.expected, self.actual, names, self.reference.slack)
        return int(min(self.actual.steps, 6 + 2 * min(c.first_wrong_step for c in changes)))

    def _is_like(self, suspect: Reference, steps: int) -> bool:
        wrong = suspect.trace(self.settings, self.inputs.first(steps))
        actual = replace(self.actual, params=[p[: steps + 1] for p in self.actual.params])
        return same_moves(wrong, actual, suspect.slack) and not any(
            state.wrong.any() for state in paired_states(wrong, actual, (), suspect.slack)
        )

    def _things_never_written(self) -> Iterator[str]:
        still = [p[0].ndim for p in self.actual.params if (p == p[0]).all()]
        if len(still) == len(self.actual.params):
            yield named("parameters not written in place")
        elif still:
            yield named("bias skipped" if still[0] < 2 else "weights skipped")
            return
        if any((state == state[0]).all() for state in self.actual.states):
            yield named("state not written in place")

    def _keys_never_used(self) -> Iterator[str]:
        for key, value in self.settings.items():
            others = [s[key] for s in self.reference.settings if s.get(key, value) != value]
            if key in self.reference.optional or not others:
                continue
            if same_moves(self.actual, self.rerun({**self.settings, key: others[0]})):
                hint = f"Changing hyperparams[{key!r}] makes no difference."
                yield likely(f"hard-coded {key}", hint)
