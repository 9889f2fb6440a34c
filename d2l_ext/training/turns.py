"""Call a rule for parameters whose settings differ. All here works on arrays and on symbols.

A turn is a dictionary: the rule's "hyperparams", and perhaps a "scale" and a "clip" for the
gradients, and a "rate" for the step.
"""

import copy
import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from d2l_ext import backends
from d2l_ext.backends.nested import copied, items, map_leaves, put
from d2l_ext.compiler.branches import UNDEFINED, CannotCompile
from d2l_ext.compiler.capture import Arguments, Capture
from d2l_ext.compiler.symbols import NUMBER, Symbol
from d2l_ext.contract.parts import Holes, joined, parted
from d2l_ext.contract.reading import passes_values_on
from d2l_ext.contract.settings import Hyperparams


@contextmanager
def _scaled(params: list[Any], turn: Any) -> Iterator[None]:
    gradients = [p.grad for p in params]
    try:
        for p in params if "scale" in turn else ():
            p.grad = turn["scale"] * p.grad
            p.grad = p.grad.clip(-turn["clip"], turn["clip"]) if "clip" in turn else p.grad
        yield
    finally:
        for p, gradient in zip(params, gradients, strict=True):
            p.grad = gradient


@passes_values_on
def one_turn(
    rule: Any, holes: Holes, params: list[Any], states: list[Any], turn: Any, unread: Any = None
) -> None:
    """`states` is what is shared, and then each parameter's entries."""
    hyperparams = Hyperparams(turn["hyperparams"], unread)
    before = [1 * p for p in params] if "rate" in turn else []
    whole = joined(states[0], states[1:], holes, params)
    with _scaled(params, turn):
        rule(list(params), whole, hyperparams)
    for p, old in zip(params, before, strict=False):
        p -= (1 - turn["rate"]) * (p - old)
    turn["hyperparams"] = hyperparams.data
    states[0], states[1:] = parted(whole, holes, params)


@passes_values_on
def in_turns(
    rules: Sequence[Any],
    holes: Holes,
    cast: Any,
    params: list,
    states: list,
    turns: Any,
    unread: Any = None,
) -> None:
    """Each turn is taken on all the parameters, from the same start, and kept for its members.

    `cast` has, for each turn, the position of its shared states in `states[0]`, whether it is the
    members' first, and their positions. The compiler drops all the work that is not kept.
    """
    with ExitStack() as stack:
        plays = list(zip(rules, cast, turns.values(), strict=True))
        for _, (_, _, *members), turn in plays:
            stack.enter_context(_scaled([params[at] for at in members], turn))
        values, shared, results = [(p, p.grad) for p in params], {}, {}
        start = copied([values, states[1:]])
        for rule, (cohort, is_first, *members), turn in plays:
            own = [copied(states[0][cohort]), *states[1:]]
            unscaled = {key: x for key, x in turn.items() if key != "scale"}
            try:
                one_turn(rule, holes, params, own, unscaled, unread)
                turn["hyperparams"], shared[cohort] = unscaled["hyperparams"], own[0]
                for at in members:
                    results[at] = copied((values[at], own[1 + at]))
                    if is_first:  # its states mean something only now, as DoG's starting point does
                        start[1][at] = results[at][1]
            finally:
                overwritten(values, start[0])
                states[1:] = map(overwritten, own[1:], start[1])
        for at, (moved, part) in results.items():
            overwritten(values[at], moved)
            states[1 + at] = overwritten(states[1 + at], part)
        for cohort, own in shared.items():
            states[0][cohort] = overwritten(states[0][cohort], own)


def overwritten(nest: Any, values: Any) -> Any:
    """A nest like `values`, in the memory of `nest` as far as that goes."""
    old, new = dict(items(nest)), dict(items(values))
    if old.keys() != new.keys():
        return copied(values)
    for path, x in new.items():
        is_an_array = backends.of(x) or (isinstance(x, Symbol) and x._kind != NUMBER)
        if not is_an_array or getattr(old[path], "shape", None) != x.shape:
            nest = put(nest, path, copied(x))
        elif isinstance(x, Symbol):
            old[path][...] = x
        else:
            backends.assign(old[path], x)
    return nest


def treats_each_alone(
    rule: Any, holes: Holes, params: list, states: list, turn: Any
) -> bool | None:
    """Whether a call for each parameter is the same formula as one call for all of them.

    None if the rule cannot be recorded.
    """
    verdicts = []

    @passes_values_on
    def compare(rule: Any, params: list[Any], states: list[Any], turn: Any) -> None:
        def outcome(members: Sequence[int]) -> tuple[Any, ...]:
            twins = [copy.deepcopy(params[at]) for at in members]
            for twin, at in zip(twins, members, strict=True):
                twin.grad = copy.deepcopy(params[at].grad)
            own = copy.deepcopy([states[0], *(states[1 + at] for at in members)])
            backends.named(twins, [names[at] for at in members])
            one_turn(rule, holes, twins, own, after := copy.deepcopy(dict(turn)))
            each = [(p, p.grad, part) for p, part in zip(twins, own[1:], strict=True)]
            return _formulas((own[0], after, each))

        shared, after, each = outcome(everyone := range(len(params)))
        verdicts.append(shared == _formulas(states[0]))
        verdicts.append(all(outcome([at]) == (shared, after, [each[at]]) for at in everyone))

    names, library = backends.names_of(params), backends.of(params[0])
    assert library
    try:
        given = Arguments(params, params, states, turn)
        reasons = Capture(functools.partial(compare, rule), library, given).paths.reasons
    except CannotCompile:
        return None
    return all(verdicts) if set(reasons) <= {"", UNDEFINED} else None


def _formulas(nest: Any) -> Any:
    return map_leaves(lambda x: x._node if isinstance(x, Symbol) else x, nest)
