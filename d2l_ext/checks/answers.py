"""Checks for homework answers that are numbers, or functions other than a whole rule."""

import copy
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from d2l_ext import backends
from d2l_ext.backends.nested import arrays_in
from d2l_ext.checks.comparison import same_moves
from d2l_ext.checks.diagnosis import named
from d2l_ext.checks.failure import CheckFailed, describe, require
from d2l_ext.checks.grader_hooks import OCCASION, beside_the_answer
from d2l_ext.checks.inputs import BOOK_SHAPES, default_gradients, make_inputs
from d2l_ext.checks.reference import Mistake, Reference, UnsoundReference
from d2l_ext.checks.tracing import InitStates, Rule, Settings, to_numpy, trace

RELATIVE = 1e-3  # recorded numbers have four figures


def attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a student's function, turning whatever it raises into a CheckFailed."""
    try:
        return function(*arguments)
    except CheckFailed:
        raise
    except Exception as error:
        hint = f"\n{named('division by zero')}" if isinstance(error, ZeroDivisionError) else ""
        raise CheckFailed(f"Your code raised {describe(error)}{hint}") from error


@beside_the_answer
def shares_memory(function: Callable[..., Any], *arguments: Any) -> bool:
    """Whether any two of the arrays that two calls return overlap."""
    arrays = arrays_in([function(*arguments), function(*arguments)])
    return any(np.shares_memory(*pair) for pair in combinations(map(backends.view, arrays), 2))


def moves_of(rule: Rule, init_states: InitStates, hyperparams: Settings) -> np.ndarray:
    """The changes in a weight that starts at 0.5 and gets the gradients 2, 1, -3 and 20."""
    inputs = make_inputs(BOOK_SHAPES, None, default_gradients(5, 4))
    run, again = (trace(rule, init_states, hyperparams, inputs) for _ in range(2))
    require(not run.error, f"Your code raised {run.error}")
    with np.errstate(all="ignore"):
        require(same_moves(run, again), named("memory outside the states"))
        return np.diff(run.params[0][:, 0, 0])


def check_numbers(
    what: str,
    actual: Any,
    expected: Any,
    mistakes: Iterable[tuple[str, str, Any]] = (),
    *,
    margin: float = 1e-12,
) -> None:
    """Compare to three figures. Each of `mistakes` is (name, hint, the numbers it would give)."""
    require(actual is not None, f"{what}: got None.", ("no result", "Is a `return` missing?"))
    try:
        got = to_numpy(actual)
    except (TypeError, ValueError):
        raise CheckFailed(f"{what}: expected numbers, got a {type(actual).__name__}.") from None

    def equals(values: Any) -> bool:
        wanted = to_numpy(values)
        return got.shape == wanted.shape and np.allclose(got, wanted, RELATIVE, margin, True)

    def shown(values: np.ndarray) -> str:
        return np.array2string(values, threshold=12, formatter={"float_kind": "{:.4g}".format})

    if equals(expected):
        return
    require(
        False,
        f"{what}:\n  expected {shown(to_numpy(expected))}\n  actual   {shown(got)}",
        next(((name, hint) for name, hint, values in mistakes if equals(values)), None),
    )


def check_call(
    function: Callable[..., Any],
    arguments: tuple,
    expected: Any,
    mistakes: Iterable[tuple[str, str, Any]] = (),
    *,
    keeps_arguments: bool = False,
) -> None:
    """`check_numbers` for what `function` returns, given copies of the arguments."""
    with np.printoptions(precision=4, threshold=30):
        what = "For the arguments " + ", ".join(" ".join(str(x).split()) for x in arguments)[:400]
    margin = 1e-12 + 1e-5 * np.abs(expected).max(initial=0)  # float32's rounding
    given = copy.deepcopy(arguments)
    check_numbers(what, attempt(function, *given), expected, mistakes, margin=margin)
    pairs = zip(given, arguments, strict=True) if keeps_arguments else ()
    require(
        all(np.shape(a) == np.shape(b) and np.allclose(to_numpy(a), b) for a, b in pairs),
        f"{what}: the call changed them.",
        ("argument changed", "`*=`, `/=` and `[:] =` write into the caller's array."),
    )


def check_function(
    function: Callable[..., Any],
    source: str,
    cases: Sequence[tuple],
    mistakes: Sequence[Mistake] = (),
    *,
    keeps_arguments: bool = False,
) -> None:
    """Compare what `function` returns for each tuple of arguments with `right` in `source`."""

    def results(version: Reference | None, cases: Sequence[tuple]) -> list[np.ndarray]:
        if not version:
            raise UnsoundReference("a mistake edits text that is not in the source")
        right = version.namespace()["right"]
        with np.errstate(all="ignore"):
            return [to_numpy(right(*copy.deepcopy(case))) for case in cases]

    reference = Reference(source, [])
    expected = results(reference, cases)
    wrong = [(m, reference.edited(edit)) for m in mistakes for edit in m.edits]
    for mistake, version in wrong if OCCASION.rehearsal else ():
        if all(map(np.array_equal, results(version, cases), expected)):
            raise UnsoundReference(f"the mistake {mistake.name!r} cannot be seen in these cases")
    for case, numbers in zip(cases, expected, strict=True):
        known = ((m.name, m.hint, results(version, [case])[0]) for m, version in wrong)
        check_call(function, case, numbers, known, keeps_arguments=keeps_arguments)
