"""Check one compiled step against the rule itself on real arrays: one step enlarges no chaos."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from d2l_ext import backends
from d2l_ext.backends.nested import Path, items, refilled
from d2l_ext.compiler.capture import GRADIENTS, PARAMS, STATES, Arguments
from d2l_ext.contract.settings import Hyperparams

Values: TypeAlias = Mapping[Path, Any]  # NumPy's arrays and Python's numbers
_LAST_PLACES, _SHARE_OF_A_MOVE, _TINY = 4, 1e-4, 1e-30
_NUDGE = 2.0**-22  # a few of float32's last places
_BLOCK = 2**16  # numbers compared at a time


def on_real_arrays(
    rule: Any, library: backends.Backend, layout: Arguments, values: Values
) -> dict[Path, Any]:
    """All that is there after the rule has stepped copies of `values`."""
    copies = {path: library.array(x, x.dtype) for path, x in values.items() if backends.of(x)}
    params, gradients, states, settings = refilled(layout, {**values, **copies})
    hyperparams = Hyperparams(settings)
    with library.stepping():
        names = backends.names_of(layout.params)
        params = backends.named(map(library.as_parameter, params, gradients), names)
        rule(list(params), states, hyperparams)
        after = Arguments(params, [p.grad for p in params], states, hyperparams.data)
        return {path: backends.view(x) if backends.of(x) else x for path, x in items(after)}


def disagreement(step: Callable[[Values], Values], before: Values, compiled: Values) -> str | None:
    """What is wrong, if `compiled` is further from `step(before)` than rounding explains."""
    try:
        plain = step(before)
        wrong = [path for path, x in compiled.items() if _differ(x, plain[path], before.get(path))]
        if wrong:  # a sign, a cancelling sum or an iteration may magnify a last place
            nudged = [step(_nudged(before, side * _NUDGE)) for side in (1, -1)]
            for path in list(wrong):
                with np.errstate(all="ignore"):
                    spread = max(np.nanmax(abs(x[path] - plain[path]), initial=0) for x in nudged)
                if not _differ(compiled[path], plain[path], before.get(path), 4 * spread):
                    wrong.remove(path)
    except Exception as error:
        return f"the rule raised {type(error).__name__} on real arrays, and not when compiled"
    if not wrong:
        return None
    return f"the compiled step and a step on real arrays disagree about {name_of(wrong[0])}"


def name_of(path: Path) -> str:
    if path[0] in (PARAMS, GRADIENTS):
        return f"{'parameter' if path[0] == PARAMS else 'gradient'} {path[1]}"
    keys = "".join(f"[{key!r}]" for key in path[1:])
    return f"states{keys}" if path[0] == STATES else f"hyperparams{keys}"


def _nudged(values: Values, by: float) -> Values:
    rng, nudged = np.random.default_rng(0), dict(values)
    for path, x in values.items():
        if backends.of(x):
            nudged[path] = np.asarray(x + x * rng.choice(np.array([-by, by], x.dtype), x.shape))
    return nudged


def _differ(ours: Any, theirs: Any, before: Any, slack: float = 0) -> bool:
    if np.shape(ours) != np.shape(theirs) or isinstance(ours, int):
        return np.shape(ours) != np.shape(theirs) or ours != theirs
    if np.shape(before) != np.shape(theirs) or before is None:
        before = np.zeros_like(theirs)
    flat = [np.ravel(x) for x in (ours, theirs, before)]
    for start in range(0, len(flat[0]), _BLOCK):
        a, b, old = (x[start : start + _BLOCK] for x in flat)
        if not (equal := a == b).all():
            with np.errstate(all="ignore"):
                move = np.max(abs(b - old), initial=0, where=np.isfinite(b - old))
                allowed = _LAST_PLACES * abs(np.spacing(b)) + _SHARE_OF_A_MOVE * move + slack
                is_near = abs(a - b) <= allowed + _TINY
                if not (equal | is_near | ~(np.isfinite(a) | np.isfinite(b))).all():
                    return True
    return False
