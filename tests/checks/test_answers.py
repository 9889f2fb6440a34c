"""The checks that homework uses for numbers and small functions."""

import numpy
import pytest

from d2l_ext import backends, np
from d2l_ext.checks import (
    CheckFailed,
    Mistake,
    attempt,
    check_call,
    check_function,
    check_momentum,
    check_moves,
    check_numbers,
    moves_of,
    require,
    shares_memory,
)
from d2l_ext.rules.sgd import init_sgd_states, sgd


def test_numbers_agree_to_three_figures_in_any_container():
    assert check_numbers("x", np.array([1 / 3, 0]), (0.3333, 0)) is None


@pytest.mark.parametrize(
    ("actual", "said"),
    [
        ([1, 2.01], r"expected \[1 2\]\n  actual   \[1 2.01\]$"),
        ([[1, 2]], r"actual   \[\[1 2\]\]$"),
        ([1, float("nan")], r"\[1 nan\]$"),
        ([2, 1], r"\nLikely mistake: backwards\. Turn round\.$"),
        (None, "`return` missing"),
        ("two", "got a str"),
    ],
)
def test_wrong_numbers_are_shown(actual, said):
    with pytest.raises(CheckFailed, match=said):
        check_numbers("x", actual, [1, 2], [("backwards", "Turn round.", [2, 1])])


def test_moves_follow_the_documented_gradients():
    moves = moves_of(sgd, init_sgd_states, {"lr": 0.5})
    assert moves == pytest.approx([-1, -0.5, 1.5, -10])


def test_a_students_error_becomes_a_failed_check():
    with pytest.raises(CheckFailed, match=r"(?s)ZeroDivisionError.*mistake: division by zero"):
        attempt(lambda x: 1 / x, 0)
    with pytest.raises(CheckFailed, match="KeyError: 'lr'"):
        moves_of(sgd, init_sgd_states, {})


def test_require_words_a_mistake_as_the_grader_counts_it():
    with pytest.raises(CheckFailed, match=r"^No\.\nLikely mistake: a name\. A hint\.$"):
        require(False, "No.", ("a name", "A hint."))


def test_a_function_is_compared_on_copies_of_each_case():
    source, cases = "def right(xs):\n    return max(xs)", [([1, 1],), ([1, 2],)]
    mistakes = [Mistake("smallest", "Look up.", {"max": "min"})]
    assert check_function(lambda xs: xs.sort() or xs.pop(), source, cases, mistakes) is None
    with pytest.raises(CheckFailed, match=r"(?s)arguments \[1, 2\]:.*Likely mistake: smallest"):
        check_function(min, source, cases, mistakes)


def test_a_function_can_be_required_to_keep_its_arguments():
    def in_place(x):
        x *= 2
        return x

    arguments = in_place, "def right(x):\n    return 2 * x", [(np.ones(2),)]
    check_function(*arguments)
    with pytest.raises(CheckFailed, match="argument changed"):
        check_function(*arguments, keeps_arguments=True)


def test_a_visible_call_names_recorded_mistakes_and_watches_its_arguments():
    case, mistakes = (np.ones(2),), [("tripled", "Too much.", [3, 3])]
    check_call(lambda x: [2, 2], case, [2, 2], mistakes, keeps_arguments=True)
    with pytest.raises(CheckFailed, match="Likely mistake: tripled"):
        check_call(lambda x: 3 * x, case, [2, 2], mistakes)
    with pytest.raises(CheckFailed, match="argument changed"):
        check_call(lambda x: x.__imul__(2), case, [2, 2], keeps_arguments=True)


def test_views_and_arrays_that_are_used_again_share_memory():
    kept = numpy.zeros((2, 3))
    assert not shares_memory(lambda n: list(numpy.zeros((2, n))), 3)
    assert shares_memory(lambda: [(x := numpy.zeros(3)), {"view": x[1:]}])
    assert shares_memory(lambda: kept)


def descent(line):
    names = {"np": np, "calls": []}
    exec(f"def rule(params, states, h):\n    for p in params:\n        {line}", names)
    return names["rule"]


def hold_to_recorded_moves(line, **options):
    gradients, moves = (
        [[2, -1, 0, 1, 4], [1, 1, 1, 1, -2]],
        [[-1, 0.5, 0, -0.5, -2], [-0.5] * 4 + [1]],
    )
    mistakes = [("uphill", "Turn round.", [1.5, 0, 0.5, 1, 1]), ("no number", "Oh.", [None] * 5)]
    check_moves(descent(line), lambda n: {}, {"lr": 0.5}, gradients, moves, mistakes, **options)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("p += h['lr'] * p.grad", "Likely mistake: uphill"),
        ("p -= np.inf * p.grad", "Likely mistake: no number"),
        ("p -= h['lr'] * p.grad * (p.ndim == 2)", "(?s)change in the bias.*bias skipped"),
        ("p -= h['lr'] * abs(p.grad)", r"actual +-1 +-0.5 +0 +-0.5$"),
        ("p -= 0.1 * p.grad", "hard-coded lr"),
        ("p = p - h['lr'] * p.grad", "parameters not written in place"),
        ("p -= h['rate'] * p.grad", "unknown hyperparameter"),
        ("p -= states['rate'] * p.grad", r"(?s)KeyError: 'rate'(?!.*unknown hyperparameter)"),
        ("calls.append(1); p -= h['lr'] * p.grad * (len(calls) < 5)", "memory outside the states"),
    ],
)
def test_a_visible_rule_check_names_mistakes(line, said):
    with pytest.raises(CheckFailed, match=said):
        hold_to_recorded_moves(line)


def test_a_rule_can_be_required_to_keep_its_gradients():
    in_place = "p.grad *= h['lr']; p -= p.grad"
    hold_to_recorded_moves(in_place)
    hold_to_recorded_moves("p -= h['lr'] * p.grad", keeps_gradients=True)
    with pytest.raises(CheckFailed, match="Likely mistake: gradient changed"):
        hold_to_recorded_moves(in_place, keeps_gradients=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_states_may_be_keyed_by_the_parameters_identity(dtype):
    def init_states(params):
        return {id(p): np.zeros(p.shape, dtype) for p in params}

    rule = descent("v = states[id(p)]; v[:] = h['momentum'] * v + p.grad; p -= h['lr'] * v")
    with backends.using("numpy"):
        check_momentum(rule, init_states)


def test_memory_kept_by_identity_outside_the_states_never_meets_an_earlier_runs():
    line = "v = vars(rule).setdefault(id(p), 0 * p); v[:] = h['momentum'] * v + p.grad"
    rule = descent(f"{line}; p -= h['lr'] * v")
    for _ in range(3):
        check_momentum(rule, lambda feature_dim: None)
