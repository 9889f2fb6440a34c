"""Follow a rule over a function of two variables."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from d2l_ext import backends
from d2l_ext.arguments import whole_number
from d2l_ext.contract.settings import refuse_unread
from d2l_ext.contract.terms import Contract, Rule
from d2l_ext.training.single import check_it_trained
from d2l_ext.training.steppers import RuleStepper

_WORTH_COMPILING = 500  # steps on NumPy's arrays; a framework's are always too slow for a slider


def descend(
    trainer_fn: Rule,
    init_states: Any,
    hyperparams: Mapping[str, Any],
    gradient: Callable[[float, float], Sequence[float]],
    start: Sequence[float],
    steps: int,
) -> np.ndarray:
    """The points visited, as an array (steps + 1, 2), given `gradient(x1, x2) -> (g1, g2)`.

    To the rule, x1 is a single weight and x2 is the bias.
    """
    path = np.empty((whole_number("steps", steps, 0, 1_000_000) + 1, 2))
    path[0] = start
    origin = [np.full((1, 1), path[0, 0], np.float32), np.full(1, path[0, 1], np.float32)]
    contract = Contract(trainer_fn, init_states)
    settings = contract.hyperparams(hyperparams, steps)
    library = contract.library(origin, settings.data, 1, backends.get("numpy"))
    with backends.seeded(0), library.stepping():
        params = list(map(library.parameter, origin))
        stepper = RuleStepper(contract, settings, params, library, 1)
        if backends.installed("llvmlite") and (library.NAME != "numpy" or steps > _WORTH_COMPILING):
            from d2l_ext.compiler.jit import QuietlyFused

            stepper.rule = QuietlyFused(trainer_fn)
        for t in range(steps):
            if not t or getattr(stepper.rule, "was_plain", True):  # which may keep a gradient
                for p in params:
                    p.grad = library.array(np.zeros(p.shape))
                slopes = [library.view(p.grad) for p in params]
            slopes[0][...], slopes[1][...] = gradient(*path[t])
            stepper.call(params)
            if not t or getattr(stepper.rule, "was_plain", True):
                point = list(map(library.view, params))
            path[t + 1] = point[0].item(), point[1].item()
        check_it_trained(stepper, origin)
    refuse_unread(settings.unread if steps else ())
    return path
